const INITIAL_CAPACITY = 4096;
/** A large factor costs little, because pages that were never written are not resident. */
const GROWTH_FACTOR = 4;
const DECODED_CHUNK_BYTES = 64 * 1024;
const NEWLINE = 0x0a;

/** A growable buffer. It is outside the JavaScript heap, which needs several times its live size. */
export class ByteBuffer {
  /** Replaced when the buffer grows. Only the first `length` bytes are initialized. */
  bytes = Buffer.allocUnsafeSlow(INITIAL_CAPACITY);
  length = 0;

  /** Appends `byteCount` uninitialized bytes, and returns their offset. */
  allocate(byteCount: number): number {
    const offset = this.length;
    this.length += byteCount;
    if (this.length <= this.bytes.length) return offset;
    const previous = this.bytes;
    this.bytes = Buffer.allocUnsafeSlow(Math.max(this.length, GROWTH_FACTOR * previous.length));
    previous.copy(this.bytes, 0, 0, offset);
    // Frees the memory without waiting for a garbage collection.
    previous.buffer.transfer(0);
    return offset;
  }

  appendText(text: string): void {
    const offset = this.allocate(Buffer.byteLength(text));
    this.bytes.write(text, offset);
  }
}

/** Concatenates `texts` as UTF-8, without holding all of them in memory. */
export function encodeTexts(texts: Iterable<string>): Uint8Array {
  const buffer = new ByteBuffer();
  for (const text of texts) buffer.appendText(text);
  return buffer.bytes.subarray(0, buffer.length);
}

/** Yields the non-empty lines of UTF-8 `bytes`, and decodes only about 64 KiB at a time. */
export function* splitLines(bytes: Uint8Array): Generator<string, undefined> {
  const decoder = new TextDecoder();
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(NEWLINE, start + DECODED_CHUNK_BYTES) + 1 || bytes.length;
    yield* decoder.decode(bytes.subarray(start, end)).split("\n").filter(Boolean);
    start = end;
  }
}
