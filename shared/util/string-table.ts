import { crc32 } from "node:zlib";
import { ByteBuffer } from "./byte-buffer.ts";

/** An entry has the end offset and the hash of its text, as two 32-bit integers. */
const ENTRY_BYTES = 8;

/** A hash table of strings with consecutive IDs, in about 20 bytes more than each one's UTF-8. */
export class StringTable {
  readonly #texts = new ByteBuffer();
  readonly #entries = new ByteBuffer();
  /** Linear probing. A slot has an ID plus 1, or 0 if it is empty. */
  #slots = new Uint32Array(16);

  get size(): number {
    return this.#entries.length / ENTRY_BYTES;
  }

  getText(id: number): string {
    const entries = this.#entries.bytes;
    const start = id === 0 ? 0 : entries.readUInt32LE((id - 1) * ENTRY_BYTES);
    return this.#texts.bytes.toString("utf8", start, entries.readUInt32LE(id * ENTRY_BYTES));
  }

  /** For a text that was appended more than once, returns its last ID. */
  findId(text: string): number | undefined {
    const value = this.#slots[this.#findSlot(crc32(text), text)];
    return value ? value - 1 : undefined;
  }

  /** Returns a new ID, even if the table already has `text`. */
  append(text: string): number {
    const id = this.size;
    if (2 * id >= this.#slots.length) this.#doubleSlots();
    const hash = crc32(text);
    this.#slots[this.#findSlot(hash, text)] = id + 1;
    this.#texts.appendText(text);
    const offset = this.#entries.allocate(ENTRY_BYTES);
    this.#entries.bytes.writeUInt32LE(this.#texts.length, offset);
    this.#entries.bytes.writeUInt32LE(hash, offset + 4);
    return id;
  }

  #getHash(id: number): number {
    return this.#entries.bytes.readUInt32LE(id * ENTRY_BYTES + 4);
  }

  /** Returns the slot that has `text`, or else the first empty slot for `hash`. */
  #findSlot(hash: number, text?: string): number {
    const mask = this.#slots.length - 1;
    for (let slot = hash & mask; ; slot = (slot + 1) & mask) {
      const value = this.#slots[slot];
      if (!value) return slot;
      if (text === undefined || this.#getHash(value - 1) !== hash) continue;
      if (this.getText(value - 1) === text) return slot;
    }
  }

  #doubleSlots(): void {
    const previous = this.#slots;
    this.#slots = new Uint32Array(2 * previous.length);
    for (const value of previous) {
      if (value) this.#slots[this.#findSlot(this.#getHash(value - 1))] = value;
    }
  }
}
