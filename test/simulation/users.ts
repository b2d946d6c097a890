import type { RunRequest } from "../../shared/schema/messages.ts";
import { FAILING_GENERATORS } from "./spark.ts";
import type { SimulationState } from "./state.ts";

interface Submission {
  runId: string;
  config: Record<string, unknown>;
  /** The source text of the custom generator, if the config has one. */
  generatorSource?: string | undefined;
  /** The directory that a transform reads. */
  input?: string;
}

interface Command {
  action: "cancel" | "resume";
  runId: string;
  messageId: string;
  sentAt: number;
}

/** Users who upload configs, send requests, and cancel and resume runs at random times. */
export class SimulatedUsers {
  readonly commands: Command[] = [];
  /** By URI: the live generation of each uploaded config. */
  readonly configGenerations = new Map<string, string>();
  readonly submissions: Submission[] = [];
  readonly #unsentSubmissions: Submission[] = [];
  readonly #state: SimulationState;

  constructor(state: SimulationState) {
    this.#state = state;
    const { random } = state;
    state.objects.put("gs://datasets/job.py", "pass");
    const addSubmission = (runId: string, outputName: string) =>
      this.submissions.push(this.#createSubmission(runId, outputName));
    const runCount = random.pickItem([1, 1, 1, 2, 2, 3]);
    for (let index = 0; index < runCount; index++) addSubmission(`run-${index}`, `run-${index}`);
    // Configs that conflict with the first run's ID or output, and one that fails validation.
    if (random.nextBoolean(0.15)) addSubmission("run-0", random.pickItem(["run-0", "other"]));
    if (random.nextBoolean(0.15)) addSubmission("output-conflict", "run-0");
    if (random.nextBoolean(0.05)) {
      this.submissions.push({ runId: "invalid", config: { run: { run_id: "invalid" } } });
    }
    this.#unsentSubmissions.push(...this.submissions);
  }

  #createSubmission(runId: string, outputName: string): Submission {
    const { random } = this.#state;
    const executor = {
      name: "dataproc_serverless",
      dataproc: { ttl: "10m", delete_batch: random.nextBoolean(0.1) },
    };
    const retry = {
      shard_tries: random.pickItem([1, 3]),
      max_batches: random.pickItem([2, 10]),
      capacity_deadline: "10m",
      ...(random.nextBoolean(0.15) && { max_cost_usd: 0.1 }),
    };
    const kind = random.pickItem([
      "built-in",
      "built-in",
      "custom",
      "annotated",
      "files",
      "files",
      "delta",
      "transform",
      "job",
    ]);
    if (kind === "job") {
      const job = { pyspark: "gs://datasets/job.py", args: [String(random.nextInt(1e6))] };
      return { runId, config: { executor, retry, run: { run_id: runId }, job } };
    }
    if (kind === "transform") {
      const input = `gs://datasets/inputs/${this.submissions.length}`;
      for (let count = 1 + random.nextInt(3); count > 0; count--) this.#addInputFile(input);
      const backend = random.pickItem(["delta", "files", "signal_dataset"]);
      const config = {
        executor,
        retry,
        run: { run_id: runId },
        storage: { backend, path: `gs://datasets/${outputName}` },
        transform: { input, function: `./generator-${this.submissions.length}.py:transform` },
      };
      const generatorSource = random.pickItem(["pass", "pass", ...FAILING_GENERATORS]);
      return { runId, config, generatorSource, input };
    }
    const isTable = kind === "files" || kind === "delta";
    const generatorSource =
      kind === "custom" || isTable
        ? random.pickItem(["pass", "pass", ...FAILING_GENERATORS])
        : undefined;
    const config = {
      executor,
      retry,
      run: {
        run_id: runId,
        // An early stop requires five shards with the same error signature.
        num_samples:
          generatorSource === "raise" && random.nextBoolean(0.3) ? 12 : 1 + random.nextInt(6),
        shard_size: 2,
        seed: random.nextInt(1e6),
      },
      storage: {
        backend: isTable ? kind : "signal_dataset",
        path: `gs://datasets/${outputName}`,
      },
    };
    if (random.nextBoolean(0.15)) {
      const splits = { train: config.run.num_samples, test: 1 };
      Object.assign(config.run, { num_samples: undefined, splits });
    }
    if (kind === "built-in") return { runId, config };
    if (kind === "annotated")
      return { runId, config: { ...config, annotation: { name: "captions" } } };
    const generator = `./generator-${this.submissions.length}.py:generate`;
    return { runId, config: { ...config, generator }, generatorSource };
  }

  #addInputFile(input: string): void {
    const { objects } = this.#state;
    // The new file sorts first, so listing again would give every work ID another file.
    objects.put(`${input}/${999 - objects.listUris(`${input}/`).length}.csv`, "id");
  }

  get hasUnsentConfigs(): boolean {
    return this.#unsentSubmissions.length > 0;
  }

  submitNextConfig(): void {
    this.submitConfig(this.#state.random.removeItem(this.#unsentSubmissions));
  }

  /** Uploads the config to the config bucket, or sends it inline in a request. */
  submitConfig(submission: Submission): void {
    const { random, objects, eventQueue, nextEventId } = this.#state;
    const { config, generatorSource } = submission;
    const index = this.submissions.indexOf(submission);
    if (generatorSource !== undefined) {
      objects.put(`gs://configs/generator-${index}.py`, generatorSource);
    } else if (random.nextBoolean(0.5)) return void this.#sendRequest({ action: "run", config });
    const uri = `gs://configs/${index}.json`;
    const generation = objects.put(uri, JSON.stringify(config));
    this.configGenerations.set(uri, generation);
    eventQueue.push({ type: "config", id: nextEventId(), uri, generation });
  }

  executeRandomAction(): void {
    const { random } = this.#state;
    const submission = random.pickItem(this.submissions);
    const suffix = random.nextBoolean(0.25) ? random.pickItem(["-captions", "-train"]) : "";
    const runId = submission.runId + suffix;
    const actions = ["cancel", "cancel", "resume", "resume", "submit", "fix"] as const;
    const action = random.pickItem(actions);
    if (submission.input && random.nextBoolean(0.2)) this.#addInputFile(submission.input);
    if (action === "submit") this.submitConfig(submission);
    else if (action === "fix") this.fixGenerators();
    else this.sendCommand(action, runId);
  }

  /** Submits two annotation runs, which race to update the catalog of `dataset`. */
  submitConcurrentAnnotations(dataset: string): void {
    for (const name of ["first", "second"]) {
      const config = { executor: { name: "dataproc_serverless" }, annotation: { dataset, name } };
      this.#sendRequest({ action: "run", config });
    }
  }

  fixGenerators(): void {
    for (const [index, submission] of this.submissions.entries()) {
      if (!FAILING_GENERATORS.includes(submission.generatorSource ?? "")) continue;
      submission.generatorSource = "pass";
      this.#state.objects.put(`gs://configs/generator-${index}.py`, submission.generatorSource);
    }
  }

  sendCommand(action: Command["action"], runId: string): void {
    const fields = { run_id: runId, ...(action === "resume" && { new_code: true }) };
    const messageId = this.#sendRequest({ action, ...fields });
    this.commands.push({ action, runId, messageId, sentAt: this.#state.clock.time });
  }

  /** Returns the message ID. */
  #sendRequest(request: RunRequest): string {
    const { eventQueue, nextEventId, clock, trace } = this.#state;
    const id = nextEventId();
    trace?.(`request ${id}`, request);
    const data = Buffer.from(JSON.stringify(request));
    eventQueue.push({ type: "request", id, data, sentAt: ++clock.time });
    return id;
  }
}
