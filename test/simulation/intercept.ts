import type { ServiceContext } from "../../shared/extension/context.ts";

export interface PortCall {
  /** For example `objects.write`. Each page of a listing is a separate call. */
  readonly name: string;
  readonly args: readonly any[];
  /** Calls the wrapped port, with the original arguments by default. */
  readonly perform: (args?: readonly any[]) => Promise<any>;
}

/** Routes every port call through `interceptor`, which tests use to observe calls or inject faults. */
export function interceptPorts(
  context: ServiceContext,
  interceptor: (call: PortCall) => Promise<unknown>,
): ServiceContext {
  function wrapPort<Port extends object>(portName: string, port: Port): Port {
    const members = Object.entries(port).map(([key, member]) => {
      const name = `${portName}.${key}`;
      if (typeof member !== "function") return [key, member];
      if (key === "list") {
        return [key, (...args: unknown[]) => interceptPages(name, args, member(...args))];
      }
      const callInterceptor = (...args: unknown[]) =>
        interceptor({ name, args, perform: (actualArgs = args) => member(...actualArgs) });
      return [key, callInterceptor];
    });
    return Object.fromEntries(members);
  }

  async function* interceptPages(name: string, args: unknown[], listing: AsyncIterable<unknown>) {
    const iterator = listing[Symbol.asyncIterator]();
    const readNextPage = async () => (await iterator.next()).value;
    for (let page; (page = await interceptor({ name, args, perform: readNextPage }));) yield page;
  }

  return {
    ...context,
    objects: wrapPort("objects", context.objects),
    documents: wrapPort("documents", context.documents),
    batches: wrapPort("batches", context.batches),
    bus: wrapPort("bus", context.bus),
  };
}
