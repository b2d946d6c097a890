// Resolves requirement inputs with uv.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { parse } from "smol-toml";
import * as z from "zod";
import type { LockRequest, LockWithFiles } from "../../ports/requirements-resolver.ts";
import { formatBytes } from "../../schema/limits.ts";
import { satisfiesSpecifier } from "../../schema/python-requirements.ts";
import { type LockedPackage, MAX_LOCK_FILES_BYTES } from "../../schema/requirements-lock.ts";
import { PermanentError } from "../../util/errors.ts";
import { isGcsUri } from "../../util/uri.ts";
import { removeUrlCredentials } from "../../util/url-credentials.ts";
import { withTemporaryDirectory } from "../local/temporary-directory.ts";
import { createStepRunner, type StepRunner } from "./cache.ts";
import {
  createVirtualEnvironment,
  type Extra,
  getDefaultPythonVersion,
  getSupportedPythonRange,
  listWorkerPins,
} from "./environment.ts";
import { getWorkerPath } from "./worker-program.ts";
import { INDEX_STRATEGY, LOCAL_PLATFORM, readPythonVersion } from "./install-requirements.ts";
import { extractDefaultIndex } from "./package-index.ts";
import {
  findLocalPath,
  listUserHashes,
  pinPackage,
  Pylock,
  type ResolvedPackage,
} from "./pylock.ts";
import { createResolverInput, resolveSourcePaths, type ResolverInput } from "./resolver-input.ts";
import { installUv } from "./uv.ts";

/** The extras that worker/image/install.sh installs. */
const IMAGE_EXTRAS: readonly Extra[] = ["gcs", "inference", "parquet"];
const IMAGE_PLATFORM = "linux-x64";
/** Dataproc mounts its own PySpark. */
const IMAGE_ARGS = ["--python-platform=x86_64-manylinux_2_39", "--no-emit-package=pyspark"];

const WorkerProject = z.object({
  dependencies: z.array(z.string()),
  "optional-dependencies": z.record(z.string(), z.array(z.string())),
});

async function listWorkerRanges(extras: readonly Extra[]): Promise<string[]> {
  const { project } = parse(await readFile(getWorkerPath("pyproject.toml"), "utf8"));
  const { dependencies, "optional-dependencies": optional } = WorkerProject.parse(project);
  return [...dependencies, ...extras.flatMap((extra) => optional[extra] ?? [])];
}

/** The newest version, up to the default, that satisfies both the worker and `requiresPython`. */
function selectPythonVersion(requiresPython: string): string {
  const newestMinor = Number(getDefaultPythonVersion().split(".")[1]);
  const range = [getSupportedPythonRange(), requiresPython].filter(Boolean).join(",");
  const versions = Array.from({ length: newestMinor }, (_, index) => `3.${newestMinor - index}`);
  const isInRange = (version: string) =>
    [".0", ".99"].some((patch) => satisfiesSpecifier(version + patch, range));
  const version = versions.find(isInRange);
  if (version !== undefined) return version;
  throw new PermanentError(
    `requires-python is ${requiresPython}, but the worker runs on Python ${getSupportedPythonRange()}`,
    "Widen `requires-python`.",
  );
}

/** The version to keep of each package, where it satisfies the requirements. */
function listPreferences({ inputs, image, earlier }: LockRequest): string[] {
  const versions = { ...listWorkerPins(), ...image?.packages, ...earlier?.packages };
  for (const { name } of inputs.pins) delete versions[name];
  return [...inputs.pins.map(({ name, version }) => [name, version]), ...Object.entries(versions)]
    .filter(([, version]) => version)
    .map((pin) => pin.join("=="));
}

/** Runs `uv pip compile`, with its input and output files in `directory`. */
async function compileRequirements(
  request: LockRequest,
  { requirements, constraints, options }: ResolverInput,
  directory: string,
  runCompile: (...args: string[]) => Promise<unknown>,
): Promise<ResolvedPackage[]> {
  const { manifests, pins } = request.inputs;
  const writeLines = async (name: string, lines: readonly string[]): Promise<string> => {
    await writeFile(join(directory, name), lines.join("\n"));
    return join(directory, name);
  };
  const commits = pins.flatMap(({ name, git }) => (git ? `${name} @ ${git}` : []));
  const manifestPaths = manifests.map(async ({ uri, text }, index) => {
    if (!isGcsUri(uri) && basename(uri) === "pyproject.toml") return uri;
    // uv applies `tool.uv.sources` only in a file of this name, and relative to it.
    await mkdir(join(directory, String(index)), { recursive: true });
    return writeLines(`${index}/pyproject.toml`, [resolveSourcePaths(text, dirname(uri))]);
  });
  const args = [
    await writeLines("requirements.in", [...options, ...requirements]),
    ...(await Promise.all(manifestPaths)),
    `--constraints=${await writeLines("constraints.in", constraints)}`,
    `--overrides=${await writeLines("overrides.in", commits)}`,
    ...(options.includes("--pre") ? ["--prerelease=allow"] : []),
  ];
  // uv keeps the versions in its output file wherever they satisfy the requirements. Only the
  // requirements format applies them to every index, and only pylock.toml lists the distributions.
  const pinsFile = await writeLines("pins.txt", listPreferences(request));
  await runCompile(...args, `--output-file=${pinsFile}`);
  await writeLines("pins.txt", (await readFile(pinsFile, "utf8")).match(/^[\w.-]+==\S+/gm) ?? []);
  const pylockFile = join(directory, "pylock.toml");
  await runCompile(...args, `--constraints=${pinsFile}`, `--output-file=${pylockFile}`);
  return Pylock.parse(parse(await readFile(pylockFile, "utf8"))).packages;
}

/**
 * With `--index-url` or `--no-index`, only the worker's libraries may come from the default index.
 * The user's requirements are then resolved first, without that index, and pinned.
 */
async function resolvePackages(
  request: LockRequest,
  input: ResolverInput,
  directory: string,
  runCompile: (...args: string[]) => Promise<unknown>,
): Promise<ResolvedPackage[]> {
  const workerRanges = await listWorkerRanges(request.image ? IMAGE_EXTRAS : []);
  const { lines: options, args: indexArgs } = extractDefaultIndex(input.options);
  const hasNoIndex = options.includes("--no-index");
  const requirements = [...input.requirements, ...workerRanges];
  const constraints = [...input.constraints];
  if (hasNoIndex || indexArgs.length > 0) {
    const userPackages = await compileRequirements(
      request,
      { ...input, options, constraints: [...constraints, ...workerRanges] },
      directory,
      (...args) => runCompile(...indexArgs, ...args),
    );
    for (const resolved of userPackages) {
      const { name, version, wheels, sdist } = resolved;
      const path = findLocalPath(resolved, directory);
      const url = path ? pathToFileURL(path).href : (wheels[0] ?? sdist)?.url;
      if (url && hasNoIndex) requirements.push(`${name} @ ${url}`);
      // uv takes this version from the first index that has it, which is the user's.
      else if (version) constraints.push(`${name}==${version}`);
    }
  }
  return compileRequirements(
    request,
    { ...input, requirements, constraints, options: options.filter((o) => o !== "--no-index") },
    directory,
    runCompile,
  );
}

/** Returns the minor version that the requirements are resolved for, and uv's arguments for it. */
async function selectTarget(
  { inputs: { requiresPython }, image }: LockRequest,
  directory: string,
  runStep: StepRunner,
): Promise<{ python: string; args: string[] }> {
  const venv = join(directory, "venv");
  const imageVersion = image?.python_version.split(".").slice(0, 2).join(".");
  const preferred = imageVersion ?? selectPythonVersion(requiresPython);
  await createVirtualEnvironment(runStep, await installUv(), preferred, venv);
  const version = image?.python_version ?? readPythonVersion(venv);
  const python = version.split(".").slice(0, 2).join(".");
  if (
    ![version, `${python}.99`].some((candidate) => satisfiesSpecifier(candidate, requiresPython))
  ) {
    throw new PermanentError(
      `requires-python is ${requiresPython}, but ${image ? "the image" : "this machine"} has Python ${version}`,
      `Widen \`requires-python\` to include ${python}.`,
    );
  }
  const imageArgs = image ? [...IMAGE_ARGS, `--python-version=${version}`] : [];
  return { python, args: [`--python=${venv}`, ...imageArgs] };
}

/** Resolves `request.inputs` together with the worker's requirements. */
export function resolveLock(request: LockRequest): Promise<LockWithFiles> {
  const { inputs, image } = request;
  const input = createResolverInput(inputs);
  return withTemporaryDirectory(async (directory) => {
    const remedy =
      "Correct the requirement that is named. If the package index is unreachable, set UV_DEFAULT_INDEX to a mirror of it.";
    // uv reads its settings from the working directory.
    const cwd = isGcsUri(inputs.entryUri) ? directory : dirname(inputs.entryUri);
    const runStep = createStepRunner({ description: "the lock of the requirements", remedy }, cwd);
    const uv = await installUv();
    const { python, args } = await selectTarget(request, directory, runStep);
    const runCompile = (...files: string[]) =>
      runStep(uv, "pip", "compile", "--quiet", INDEX_STRATEGY, ...args, ...files);

    const resolved = await resolvePackages(request, input, directory, runCompile);

    const context = { request, python, directory, userHashes: listUserHashes(input.requirements) };
    const packages: LockedPackage[] = [];
    const files = new Map<string, Uint8Array>();
    for (const resolvedPackage of resolved) {
      const [locked, bytes] = await pinPackage(resolvedPackage, context);
      packages.push(locked);
      if (locked.file && bytes) files.set(locked.file.name, bytes);
      checkTotalSize(files);
    }
    warnAboutChangedPins(request, packages);
    const indexOptions = inputs.indexUrls
      .filter((url) => /^https?:/.test(url) && url !== inputs.defaultIndexUrl)
      .map((url) => `--extra-index-url ${url}`);
    const lock = {
      version: 1 as const,
      inputs_sha256: inputs.sha256,
      python,
      platform: image ? IMAGE_PLATFORM : LOCAL_PLATFORM,
      options: [...input.remoteOptions, ...indexOptions]
        .filter((option) => !image || option === removeUrlCredentials(option))
        .map(removeUrlCredentials),
      requirements: [...input.requirements, ...inputs.dependencies]
        .filter((line) => !line.includes("file:"))
        .map((line) => removeUrlCredentials(line.replaceAll(/\s+--hash[= ]\S+/g, ""))),
      packages,
    };
    return { lock, files };
  });
}

function checkTotalSize(files: LockWithFiles["files"]): void {
  const totalBytes = files.values().reduce((sum, bytes) => sum + bytes.length, 0);
  if (totalBytes <= MAX_LOCK_FILES_BYTES) return;
  throw new PermanentError(
    `The local and private distributions have ${totalBytes} bytes, over the limit of ${formatBytes(MAX_LOCK_FILES_BYTES)}`,
    "Install the large ones from an index that needs no credentials.",
  );
}

function warnAboutChangedPins({ inputs }: LockRequest, packages: readonly LockedPackage[]): void {
  for (const { name, version } of packages) {
    const pinned = inputs.pins.filter((pin) => pin.name === name).map((pin) => pin.version);
    if (pinned.length === 0 || pinned.includes(version)) continue;
    process.stderr.write(
      `Using ${name} ${version}: uv.lock has ${pinned.join(" and ")}, which conflicts with pyproject.toml or the worker's requirements.\n`,
    );
  }
}
