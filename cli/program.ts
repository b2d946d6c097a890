import { Command, Option } from "commander";
import manifest from "../package.json" with { type: "json" };
import { parseLabel, parseDurationMs, createIntegerParser } from "./arguments.ts";
import type { Context, CommandResult } from "./context.ts";
import type { CommonOptions } from "./invoke.ts";

const MAX_PREVIEW_SAMPLES = 1000;

/** Defers importing a command's module until the command runs, which keeps `--help` fast. */
function createLazyAction<Arguments extends unknown[]>(
  load: () => Promise<{
    executeCommand: (context: Context, ...args: Arguments) => Promise<CommandResult>;
  }>,
) {
  return async function (this: Command, ...args: Arguments): Promise<void> {
    const [{ invokeCommand }, { executeCommand }] = await Promise.all([
      import("./invoke.ts"),
      load(),
    ]);
    const options = this.optsWithGlobals<CommonOptions>();
    process.exitCode = await invokeCommand((context) => executeCommand(context, ...args), options);
  };
}

/** Lets the worker's imports overlap those of the command. */
async function startWorkerEarly(): Promise<void> {
  (await import("../shared/client/standby.ts")).restartLastStandby();
}

function formatExamples(examples: readonly string[]): string {
  return `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`;
}

function addCommand(parent: Command, name: string, summary: string, examples: string[]): Command {
  return parent.command(name).description(summary).addHelpText("after", formatExamples(examples));
}

function createSetOption(): Option {
  const description = "override a config key with a YAML value, as in run.seed=3; may be repeated";
  return new Option("--set <key=value>", description).argParser(
    (text: string, previous?: readonly string[]) => [...(previous ?? []), text],
  );
}

function addConfigCommand(name: string, summary: string, examples: string[]): Command {
  return addCommand(program, name, summary, examples)
    .argument("[config]", "a config file, or a directory containing config.yaml")
    .option("--config-dir <dir>", "equivalent to passing the directory as [config]")
    .option("--local", "run on this machine, overriding executor.name")
    .addOption(createSetOption());
}

function addRunCommand(name: string, summary: string, examples: string[]): Command {
  return addCommand(program, name, summary, examples)
    .argument("<run>", "the config's run_id")
    .option("--local", "select the local run when a Dataproc run has the same ID");
}

export const program = new Command("rootlast")
  .description(manifest.description)
  .version(manifest.version)
  .option("--json", "print the result, or the error, as JSON")
  .option("--deployment <file>", "the JSON that Terraform outputs (or ROOTLAST_DEPLOYMENT)")
  .configureHelp({ showGlobalOptions: true, subcommandTerm: (subcommand) => subcommand.name() })
  // main.ts prints usage errors, so that they are escaped and respect --json.
  .configureOutput({ outputError: () => {} })
  .exitOverride()
  .addHelpText(
    "after",
    formatExamples(["rootlast init narrowband-baseline demo", "rootlast run demo"]),
  )
  .addHelpText(
    "after",
    "\nExit codes: 0 success, 1 run or check failed, 2 input rejected, 3 cancelled, 4 wait timed out.",
  );

program
  .commandsGroup("Create:")
  .helpCommand("help [command]", "Show a command's options and examples");

addCommand(program, "init", "Write a commented config that runs locally without edits", [
  "rootlast init narrowband-baseline demo",
])
  .argument(
    "[template]",
    "narrowband-baseline, table, transform or spark-job",
    "narrowband-baseline",
  )
  .argument("[dir]", "the directory to write config.yaml in", ".")
  .action(createLazyAction(() => import("./commands/init.ts")));

addCommand(program, "import", "Print a config for a gcloud command or a Dataproc Batch", [
  "rootlast import submit.sh > config.yaml",
  "rootlast import batch.json",
])
  .argument(
    "<file>",
    "a `gcloud dataproc batches submit` command, or a Batch as JSON or YAML; - is stdin",
  )
  .action(createLazyAction(() => import("./commands/import.ts")));

addConfigCommand("validate", "Validate a config offline, and list the skipped checks", [
  "rootlast validate demo",
]).action(createLazyAction(() => import("./commands/validate.ts")));

addConfigCommand("plan", "Show the first batch's request, and the run's maximum cost", [
  "rootlast plan demo",
  "rootlast plan demo --json",
  "rootlast plan demo --set run.num_samples=100000",
]).action(createLazyAction(() => import("./commands/plan.ts")));

addConfigCommand("run", "Run a config locally to completion, or submit it to Dataproc", [
  "rootlast run demo --preview 5",
  "rootlast run demo",
  "rootlast run demo --local --fresh",
])
  .alias("generate")
  .option("--wait", "wait for a Dataproc run to finish")
  .option(
    "--fresh",
    "first remove the local run and its output, unless that is published elsewhere",
  )
  .option(
    "--preview <n>",
    "generate n samples without storing them",
    createIntegerParser(1, MAX_PREVIEW_SAMPLES),
  )
  .hook("preAction", startWorkerEarly)
  .action(createLazyAction(() => import("./commands/run.ts")));

program.commandsGroup("Monitor:");

addRunCommand("status", "Show a run's progress, what it is waiting for, and the next step", [
  "rootlast status demo",
  "rootlast status demo --watch",
])
  .option("--watch", "refresh until the run finishes")
  .action(createLazyAction(() => import("./commands/status.ts")));

addCommand(program, "list", "List runs, newest first", [
  "rootlast list",
  "rootlast list --state failed --label team=radio",
])
  .option("--state <state>", "only runs in this state; `rejected` lists rejected configs")
  .option("--label <key=value>", "only runs with this label; may be repeated", parseLabel)
  .option("--limit <n>", "maximum number of runs per page", createIntegerParser(1, 1000), 20)
  .option("--after <cursor>", "the cursor printed with the previous page")
  .option("--local", "only local runs")
  .action(createLazyAction(() => import("./commands/list.ts")));

addRunCommand("wait", "Wait for a run to finish; the exit code reflects its final state", [
  "rootlast wait demo --timeout 2h",
])
  .option(
    "--timeout <time>",
    "exit with code 4 after this duration; the run is not cancelled",
    parseDurationMs,
  )
  .action(createLazyAction(() => import("./commands/wait.ts")));

addRunCommand("logs", "Show the driver's output and the failed shards' tracebacks", [
  "rootlast logs demo",
]).action(createLazyAction(() => import("./commands/logs.ts")));

program.commandsGroup("Control:");

addRunCommand("cancel", "Stop a run, and keep its finished shards", ["rootlast cancel demo"])
  .option("--wait", "return only after Dataproc confirms the cancellation")
  .action(createLazyAction(() => import("./commands/cancel.ts")));

addRunCommand("resume", "Continue a failed or cancelled run with only its missing work", [
  "rootlast resume demo",
  "rootlast resume demo demo/config.yaml --new-code",
])
  .argument("[config]", "a config with updated executor or retry settings")
  .option("--config-dir <dir>", "equivalent to passing the directory as [config]")
  .addOption(createSetOption())
  .option("--new-code", "allow changed code or a different image to generate the missing shards")
  .option("--wait", "wait for a Dataproc run to finish")
  .hook("preAction", startWorkerEarly)
  .action(createLazyAction(() => import("./commands/resume.ts")));

addRunCommand("replay", "Run one shard locally without storing its output", [
  "rootlast replay demo 00000001",
  "rootlast replay demo 0 --index 3 --new-code",
])
  .argument("<work-id>", "the shard, with or without its leading zeros", createIntegerParser(0))
  .argument("[config]", "with --new-code, the config that references the code")
  .option("--index <n>", "run only the sample at this dataset index", createIntegerParser(0))
  .option("--pdb", "open Python's debugger on an exception")
  .option("--new-code", "use the current code instead of the run's staged copy")
  .action(createLazyAction(() => import("./commands/replay.ts")));

program.commandsGroup("Inspect and maintain:");

function addDatasetCommand(name: string, summary: string, examples: string[]): Command {
  return addCommand(program, name, summary, examples)
    .argument("<dataset>", "a directory or a gs:// URI")
    .option("--local", "resolve a gs:// URI to buckets/ in ROOTLAST_HOME, as local runs do");
}

addDatasetCommand("verify", "Check a dataset's root, counts, sizes and checksums", [
  "rootlast verify demo/dataset",
]).action(createLazyAction(() => import("./commands/verify.ts")));

addDatasetCommand("repair", "Regenerate a dataset's corrupt or missing shards", [
  "rootlast repair demo/dataset",
])
  .argument("[config]", "the dataset's config, if the run's staged code no longer exists")
  .action(createLazyAction(() => import("./commands/repair.ts")));

addDatasetCommand("show", "Summarise a dataset and its first records", [
  "rootlast show demo/dataset",
  "rootlast show demo/dataset --png sheet.png",
])
  .option("--count <n>", "number of records to show", createIntegerParser(1, 64), 8)
  .option("--png <file>", "also write their labelled spectrograms to a PNG file")
  .action(createLazyAction(() => import("./commands/show.ts")));

addRunCommand("gc", "List a published run's unreferenced attempts and staged files", [
  "rootlast gc demo",
  "rootlast gc demo --delete",
])
  .option("--delete", "delete the listed objects")
  .option("--drop-versions", "also list the files of a table's earlier versions")
  .action(createLazyAction(() => import("./commands/gc.ts")));

addCommand(program, "ui", "Serve a read-only status page on this machine", [
  "rootlast ui",
  "rootlast ui --port 8080 --deployment deployment.json",
])
  .option(
    "--port <n>",
    "the port to listen on; 0 selects a free port",
    createIntegerParser(0, 65_535),
    0,
  )
  .action(createLazyAction(() => import("./commands/ui.ts")));

addCommand(program, "doctor", "Check this machine and the deployment", [
  "rootlast doctor",
  "rootlast doctor --deployment deployment.json",
  "rootlast doctor --smoke",
])
  .option("--local", "check only this machine")
  .option(
    "--smoke",
    "instead of the read-only checks, send one small, billed run through the deployment",
  )
  .option("--timeout <time>", "with --smoke, the timeout of each hop", parseDurationMs)
  .action(createLazyAction(() => import("./commands/doctor.ts")));

const imageCommand = addCommand(
  program,
  "image",
  "List, build and qualify the images that batches run in",
  ["rootlast image list"],
).helpCommand(false);
const importImageCommands = () => import("./commands/image.ts");

addCommand(imageCommand, "list", "List the deployment's images, newest first", [
  "rootlast image list",
]).action(
  createLazyAction(async () => ({ executeCommand: (await importImageCommands()).listImages })),
);

addCommand(imageCommand, "resolve", "Print an image's name with its digest", [
  "rootlast image resolve us-central1-docker.pkg.dev/my-project/rootlast/worker:my-tag",
])
  .argument("<tag>", "a tag of the deployment's image, or a full image name")
  .action(
    createLazyAction(async () => ({ executeCommand: (await importImageCommands()).resolveImage })),
  );

addCommand(
  imageCommand,
  "build",
  "Add a config's requirements to the default image, and qualify it",
  ["rootlast image build demo"],
)
  .argument("[config]", "a config file, or a directory containing config.yaml")
  .option("--config-dir <dir>", "equivalent to passing the directory as [config]")
  .action(
    createLazyAction(async () => ({ executeCommand: (await importImageCommands()).buildImage })),
  );

addCommand(
  imageCommand,
  "qualify",
  "Check an image against this machine, and record its packages and plugins",
  ["rootlast image qualify my-tag --default"],
)
  .argument("<image>", "a tag of the deployment's image, or a full image name")
  .option("--default", "also make it the default for configs without image_uri")
  .action(
    createLazyAction(async () => ({ executeCommand: (await importImageCommands()).qualifyImage })),
  );
