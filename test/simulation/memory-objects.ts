import { crc32c } from "node:zlib";
import type { Clock } from "../../shared/ports/clock.ts";
import type { ObjectInfo, ObjectStore } from "../../shared/ports/object-store.ts";
import { TooLargeError } from "../../shared/util/errors.ts";

export interface MemoryObject {
  readonly bytes: Uint8Array;
  readonly generation: string;
  readonly updatedAt: number;
}

/** An in-memory object store. Tests access it directly, and production code through `port`. */
export class MemoryObjects {
  readonly all = new Map<string, MemoryObject>();
  readonly #clock: Clock;
  readonly #pageSize: number;
  #lastGeneration = 0;

  constructor(clock: Clock, pageSize = 1000) {
    this.#clock = clock;
    this.#pageSize = pageSize;
  }

  /** Writes without a precondition. Returns the new generation. */
  put(uri: string, content: string | Uint8Array): string {
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    const generation = String(++this.#lastGeneration);
    this.all.set(uri, { bytes, generation, updatedAt: this.#clock.now() });
    return generation;
  }

  text(uri: string): string | undefined {
    const object = this.all.get(uri);
    return object && new TextDecoder().decode(object.bytes);
  }

  json(uri: string) {
    const text = this.text(uri);
    return text === undefined ? undefined : JSON.parse(text);
  }

  listUris(prefix: string): string[] {
    const matches: string[] = [];
    for (const uri of this.all.keys()) if (uri.startsWith(prefix)) matches.push(uri);
    return matches.toSorted();
  }

  #getInfo(uri: string): ObjectInfo | undefined {
    const object = this.all.get(uri);
    if (object === undefined) return undefined;
    const { bytes, generation, updatedAt } = object;
    return { uri, size: bytes.length, generation, updatedAt, crc32c: async () => crc32c(bytes) };
  }

  /** As in Cloud Storage, a listing is not a snapshot: each page reflects the current state. */
  async *#list(prefix: string): AsyncGenerator<ObjectInfo[]> {
    const uris = this.listUris(prefix);
    for (let start = 0; start === 0 || start < uris.length; start += this.#pageSize) {
      yield uris.slice(start, start + this.#pageSize).flatMap((uri) => this.#getInfo(uri) ?? []);
    }
  }

  readonly port: ObjectStore = {
    stat: async (uri) => this.#getInfo(uri),
    read: async (uri, { generation, maxBytes = Infinity, tailBytes = Infinity } = {}) => {
      const object = this.all.get(uri);
      if (!object || (generation ?? object.generation) !== object.generation) return undefined;
      if (object.bytes.length > maxBytes) throw new TooLargeError(uri, maxBytes);
      const bytes = object.bytes.subarray(Math.max(0, object.bytes.length - tailBytes));
      return { bytes, generation: object.generation };
    },
    write: async (uri, bytes, ifGeneration) =>
      (this.all.get(uri)?.generation ?? null) === ifGeneration ? this.put(uri, bytes) : undefined,
    move: async (sourceUri, destinationUri) => {
      const object = this.all.get(sourceUri);
      if (object === undefined || this.all.has(destinationUri)) return false;
      this.put(destinationUri, object.bytes);
      return this.all.delete(sourceUri);
    },
    copy: async (source, generation, destination) => {
      const object = this.all.get(source);
      if (object?.generation !== generation) return false;
      if (!this.all.has(destination)) this.put(destination, object.bytes);
      return true;
    },
    list: (prefix) => this.#list(prefix),
    delete: async (uri, generation) =>
      this.all.get(uri)?.generation === generation && this.all.delete(uri),
  };
}
