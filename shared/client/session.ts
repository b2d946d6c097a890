import { existsSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import {
  type ClosableContext,
  hasDirectRuns,
  openDeploymentContext,
  openDirectContext,
  openLocalContext,
} from "../app/wiring.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { Log } from "../ports/log.ts";
import { Deployment } from "../schema/deployment.ts";
import { getErrorMessage } from "../util/errors.ts";
import { RefusedError } from "./errors.ts";
import { followMovedStateDirectory } from "./relocation.ts";

export interface ClientOptions {
  /** The state directory. Default: `ROOTLAST_HOME`, or else the nearest `.rootlast`. */
  readonly home?: string | undefined;
  /**
   * Terraform's JSON output, or its path. Default: `ROOTLAST_DEPLOYMENT`, or else
   * `deployment.json` in the state directory.
   */
  readonly deployment?: string | Deployment | undefined;
  /** Receives what the control plane logs in this process, and the errors that `wait` retries. */
  readonly log?: Log | undefined;
}

const STATE_DIRECTORY_NAME = ".rootlast";

/** The contexts of one client, each opened on first use and at most once. */
export class Session {
  readonly stateDirectory: string;
  readonly log: Log;
  readonly #deploymentOption: string | Deployment | undefined;
  readonly #closeController = new AbortController();
  readonly #sleepers = new Set<() => void>();
  readonly #operations: Promise<unknown>[] = [];
  #deployment: Promise<Deployment | undefined> | undefined;
  #local: Promise<ClosableContext> | undefined;
  #relocation: Promise<void> | undefined;
  #cloud: Promise<ClosableContext> | undefined;

  constructor({ home, deployment, log = () => {} }: ClientOptions) {
    this.stateDirectory = resolve(home || process.env.ROOTLAST_HOME || findStateDirectory());
    const defaultFile = join(this.stateDirectory, "deployment.json");
    this.#deploymentOption =
      deployment ||
      process.env.ROOTLAST_DEPLOYMENT ||
      (existsSync(defaultFile) ? defaultFile : undefined);
    this.log = log;
  }

  /** Aborted by `close`, which ends every wait. */
  get closeSignal(): AbortSignal {
    return this.#closeController.signal;
  }

  getDeployment(): Promise<Deployment | undefined> {
    const option = this.#deploymentOption;
    this.#deployment ??=
      typeof option === "string" ? readDeployment(option) : Promise.resolve(option);
    return this.#deployment;
  }

  async openLocal(): Promise<ServiceContext> {
    this.closeSignal.throwIfAborted();
    this.#local ??= openLocalContext(this.stateDirectory, this.log, () => this.#wakeSleepers());
    const context = await this.#local;
    await (this.#relocation ??= followMovedStateDirectory(this.stateDirectory, context));
    return context;
  }

  /** The deployment if there is one, and otherwise Dataproc with the user's credentials. */
  async openCloud(): Promise<ServiceContext> {
    this.closeSignal.throwIfAborted();
    return (this.#cloud ??= this.getDeployment().then((deployment) =>
      deployment
        ? openDeploymentContext(deployment, this.log)
        : openDirectContext(this.stateDirectory, this.log),
    ));
  }

  /** Whether a run can exist anywhere other than on this machine. */
  async hasCloudRuns(): Promise<boolean> {
    return (await this.getDeployment()) !== undefined || hasDirectRuns(this.stateDirectory);
  }

  /** Resolves early when a local run ends in this process, so a long poll interval adds no latency. */
  sleep(durationMs: number): Promise<void> {
    return new Promise((done) => {
      const timer = setTimeout(() => endSleep(), durationMs);
      const endSleep = (): void => {
        clearTimeout(timer);
        this.#sleepers.delete(endSleep);
        done();
      };
      this.#sleepers.add(endSleep);
    });
  }

  #wakeSleepers(): void {
    for (const endSleep of this.#sleepers) endSleep();
  }

  /** Delays `close` until `operation` settles, so that it can clean up after an interrupt. */
  awaitOnClose<T>(operation: Promise<T>): Promise<T> {
    this.#operations.push(operation);
    return operation;
  }

  async close(): Promise<void> {
    this.#closeController.abort(new Error("This client has been closed."));
    this.#wakeSleepers();
    await Promise.allSettled(this.#operations);
    // A context that failed to open has already thrown to its caller, and has nothing to release.
    for (const result of await Promise.allSettled([this.#local, this.#cloud])) {
      if (result.status === "fulfilled") await result.value?.close();
    }
  }
}

/** Searches upwards, as git does for `.git`. Another user's directory is not trusted. */
function findStateDirectory(): string {
  if (existsSync(STATE_DIRECTORY_NAME)) return STATE_DIRECTORY_NAME;
  for (
    let directory = process.cwd();
    directory !== dirname(directory);
    directory = dirname(directory)
  ) {
    const candidate = join(dirname(directory), STATE_DIRECTORY_NAME);
    const stats = statSync(candidate, { throwIfNoEntry: false });
    if (stats?.isDirectory() && stats.uid === process.getuid?.()) return candidate;
  }
  return STATE_DIRECTORY_NAME;
}

async function readDeployment(file: string): Promise<Deployment> {
  const fix = "Write it with `terraform output -json deployment > deployment.json`.";
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(await readFile(file)));
  } catch (error) {
    const cause = `cannot be read as a deployment: ${getErrorMessage(error)}`;
    throw new RefusedError([{ file, path: "", cause, fix }]);
  }
  const parsed = Deployment.safeParse(json);
  if (parsed.success) return parsed.data;
  const invalidKeys = parsed.error.issues.map(({ path, message }) => path.join(".") || message);
  const cause = `is not a deployment; missing or invalid: ${invalidKeys.join(", ")}`;
  throw new RefusedError([{ file, path: "", cause, fix }]);
}
