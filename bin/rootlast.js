#!/usr/bin/env node
require("node:module").enableCompileCache();

require("../dist/js/cli.cjs");
