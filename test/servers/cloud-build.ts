import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { unzipSync } from "fflate";
import type { Deployment } from "../../shared/schema/deployment.ts";
import { ErrorResponse, type Routes } from "./google-apis.ts";

interface Build {
  steps: { entrypoint: string; args: string[] }[];
  source?: { storageSource: { bucket: string; object: string } };
  serviceAccount?: string;
  options?: { logging?: string };
}

interface BuildServerOptions {
  directory: string;
  env: () => NodeJS.ProcessEnv;
  push: (tagged: string) => unknown;
}

/**
 * Adds Artifact Registry to `routes`, and returns `push(tagged)`, which returns the image's digest
 * reference. The default `pageSize` of 1 exposes a client that ignores `nextPageToken`.
 */
export function serveRegistry(
  routes: Routes,
  { project, region, image_repository }: Deployment,
  pageSize = 1,
) {
  const parent = `projects/${project}/locations/${region}/repositories/${image_repository.split("/")[2]}`;
  const images: object[] = [];
  routes.set(`GET artifactregistry/v1/${parent}/dockerImages`, (query: URLSearchParams) => {
    const start = Number(query.get("pageToken"));
    if (images.length === 0) return {};
    return {
      dockerImages: images.slice(start, start + pageSize),
      ...(start + pageSize < images.length && { nextPageToken: `${start + pageSize}` }),
    };
  });
  return (tagged: string) => {
    const [name = "", tag] = tagged.slice(image_repository.length + 1).split(":");
    const digest = `sha256:${createHash("sha256").update(tagged).digest("hex")}`;
    const uploadTime = new Date(Date.UTC(2027, 0, images.length + 1)).toISOString();
    const image = { uri: `${image_repository}/${name}@${digest}`, tags: [tag], uploadTime };
    images.push(image);
    const escaped = name.replaceAll("/", "%2F");
    const path = `${parent}/packages/${escaped}`;
    routes.set(`GET artifactregistry/v1/${path}/tags/${tag}`, {
      version: `${path}/versions/${digest}`,
    });
    routes.set(`GET artifactregistry/v1/${parent}/dockerImages/${escaped}@${digest}`, image);
    return image.uri;
  };
}

/**
 * Adds Cloud Build to `routes`, and returns the builds that it receives. It executes their steps
 * in `directory`, with test/servers/bin/docker for Docker and `env()` added to their environment.
 */
export function serveBuilds(
  routes: Routes,
  { project }: Deployment,
  { directory, env, push }: BuildServerOptions,
) {
  const path = `cloudbuild/v1/projects/${project}/locations/global/builds`;
  const builds: Build[] = [];

  async function runSteps({ steps, source }: Build, cwd: string) {
    if (source) {
      const { bucket, object } = source.storageSource;
      const url = `${process.env.STORAGE_EMULATOR_HOST}/storage/v1/b/${bucket}/o/${encodeURIComponent(object)}?alt=media`;
      for (const [name, bytes] of Object.entries(unzipSync(await (await fetch(url)).bytes()))) {
        if (name.endsWith("/")) mkdirSync(join(cwd, name), { recursive: true });
        else writeFileSync(join(cwd, name), bytes);
      }
    }
    const buildStepOutputs = [];
    for (const [index, { entrypoint, args }] of steps.entries()) {
      const BUILDER_OUTPUT = join(cwd, String(index));
      mkdirSync(BUILDER_OUTPUT, { recursive: true });
      const PATH = join(import.meta.dirname, "bin") + delimiter + process.env.PATH;
      const options = { cwd, env: { ...process.env, ...env(), PATH, BUILDER_OUTPUT } };
      await promisify(execFile)(
        entrypoint,
        args.map((arg) => arg.split("$$").join("$")),
        options,
      );
      const output = join(BUILDER_OUTPUT, "output");
      const outputBytes = existsSync(output)
        ? readFileSync(output).subarray(0, 50_000)
        : Buffer.of();
      buildStepOutputs.push(outputBytes.toString("base64"));
    }
    if (existsSync(join(cwd, "pushed"))) push(readFileSync(join(cwd, "pushed"), "utf8"));
    return { status: "SUCCESS", results: { buildStepOutputs } };
  }

  routes.set(`POST ${path}`, (_: URLSearchParams, build: Build) => {
    if (build.serviceAccount && !build.options?.logging) {
      return new ErrorResponse(400, "a build with a service account must set options.logging");
    }
    if (
      build.steps.some(({ args }) => args.some((arg) => arg.replaceAll("$$", "").includes("$")))
    ) {
      return new ErrorResponse(400, "a key in the template is not a valid built-in substitution");
    }
    builds.push(build);
    const id = randomUUID();
    const state = { id, status: "QUEUED", logUrl: `https://console.example/builds/${id}` };
    routes.set(`GET ${path}/${id}`, state);
    void runSteps(build, join(directory, id))
      .catch((error) => ({ status: "FAILURE", failureInfo: { detail: error.stderr } }))
      .then((result) => Object.assign(state, result));
    return { name: `operations/${id}`, metadata: { build: state } };
  });
  return builds;
}
