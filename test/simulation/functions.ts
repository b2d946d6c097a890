import type { InboundEvent } from "../../shared/schema/messages.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import type { ServiceContext } from "../../shared/extension/context.ts";
import { interceptPorts, type PortCall } from "./intercept.ts";
import type { SimulationState } from "./state.ts";

interface Instance {
  context: ServiceContext;
  activeEvents: InboundEvent[];
}

interface PendingCall extends PortCall {
  instance: Instance;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

const INSTANCE_COUNT = 3;

/** Function instances that run the real services, one port call at a time, and their Pub/Sub delivery. */
export class SimulatedFunctions {
  /** Port calls that the scheduler has not yet completed. */
  readonly pendingCalls: PendingCall[] = [];
  /** Delayed calls. Some take effect after their caller has received an error or crashed. */
  readonly #stalledCalls: PendingCall[] = [];
  readonly #state: SimulationState;
  readonly #context: ServiceContext;
  readonly #instances: Instance[] = [];

  constructor(state: SimulationState, context: ServiceContext) {
    this.#state = state;
    this.#context = context;
    while (this.#instances.length < INSTANCE_COUNT) this.#startInstance();
  }

  get isIdle(): boolean {
    const callCount = this.pendingCalls.length + this.#stalledCalls.length;
    return (
      callCount === 0 && this.#instances.every(({ activeEvents }) => activeEvents.length === 0)
    );
  }

  #startInstance(): void {
    const instance: Instance = {
      activeEvents: [],
      context: interceptPorts(
        this.#context,
        (call) =>
          new Promise((resolve, reject) =>
            this.pendingCalls.push({ ...call, instance, resolve, reject }),
          ),
      ),
    };
    this.#instances.push(instance);
  }

  /** Delivers a random queued event, which may be dropped or duplicated. */
  deliverEvent(): void {
    const { random, eventQueue, faultRates, trace } = this.#state;
    const event = random.removeItem(eventQueue);
    // Pub/Sub redelivers a request until it is acknowledged. The services must tolerate the loss of
    // any other event.
    if (event.type !== "request" && random.nextBoolean(faultRates.droppedEvent)) {
      return trace?.("drop", event);
    }
    if (random.nextBoolean(faultRates.duplicateEvent)) eventQueue.push(event);
    const instance = random.pickItem(this.#instances);
    instance.activeEvents.push(event);
    trace?.("deliver", event);
    void handleEvent(event, instance.context).then((result) => {
      instance.activeEvents.splice(instance.activeEvents.indexOf(event), 1);
      if (result === "retry") eventQueue.push(event);
    });
  }

  /** Completes a random call. It may fail, or its instance crash, before or after it takes effect. */
  async completeCall(): Promise<void> {
    const { random, faultRates, trace } = this.#state;
    const call = random.removeItem(this.pendingCalls);
    if (random.nextBoolean(faultRates.stalledCall)) return void this.#stalledCalls.push(call);
    // The services assume that an unreadable batch ended at its TTL, which the model does not enforce.
    if (call.name !== "batches.get" && random.nextBoolean(faultRates.permissionDenied)) {
      trace?.(`${call.name} is denied`, call.args);
      return call.reject(new PermanentError("403 denied", "Grant the permission."));
    }
    const fails = random.nextBoolean(faultRates.transientError);
    const crashes = random.nextBoolean(faultRates.instanceCrash);
    const takesEffect = !(fails || crashes) || random.nextBoolean(0.5);
    trace?.(
      `${call.name}${takesEffect ? "" : " (not sent)"}${fails ? " fails" : ""}${crashes ? " crashes" : ""}`,
      call.args,
    );
    const result = takesEffect && (await Promise.allSettled([call.perform()]))[0];
    if (!takesEffect && random.nextBoolean(0.3)) {
      this.#stalledCalls.push({ ...call, resolve() {}, reject() {} });
    }
    if (crashes) this.#crashInstance(call.instance);
    else if (fails || !result)
      call.reject(new Error(random.pickItem(["429 too many requests", "503 unavailable"])));
    else if (result.status === "rejected") call.reject(result.reason);
    else call.resolve(result.value);
  }

  /** Makes one stalled call pending again. Returns false if no call is stalled. */
  releaseStalledCall(): boolean {
    if (this.#stalledCalls.length === 0) return false;
    this.pendingCalls.push(this.#state.random.removeItem(this.#stalledCalls));
    return true;
  }

  /** The instance's in-flight calls may still take effect, but their results are discarded. */
  #crashInstance(instance: Instance): void {
    if (!this.#instances.includes(instance)) return;
    for (const call of [...this.pendingCalls, ...this.#stalledCalls]) {
      if (call.instance === instance) call.resolve = call.reject = () => {};
    }
    this.#state.eventQueue.push(...instance.activeEvents);
    this.#instances.splice(this.#instances.indexOf(instance), 1);
    this.#startInstance();
  }
}
