import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** When the file would exceed `MAX_OUTPUT_BYTES`, it is replaced by its last `RETAINED_BYTES`. */
export const MAX_OUTPUT_BYTES = 4 * 1024 * 1024;
const RETAINED_BYTES = 1024 * 1024;

/** A log file of bounded size that keeps the end of what is appended. */
export class OutputLog {
  readonly #path: string;
  /** The file's content without its truncation notice, in the first `#length` bytes. */
  readonly #buffer = Buffer.allocUnsafe(MAX_OUTPUT_BYTES - 1024);
  #length = 0;
  #droppedBytes = 0;

  /** Creates the file, and throws if it cannot. */
  constructor(path: string) {
    this.#path = path;
    writeFileSync(path, "");
  }

  append(chunk: Buffer): void {
    try {
      if (this.#length + chunk.length > this.#buffer.length) return this.#truncate(chunk);
      this.#length += chunk.copy(this.#buffer, this.#length);
      appendFileSync(this.#path, chunk);
    } catch {
      // A full disk must not stop the batch here. `getTail` still has the worker's own error.
    }
  }

  getTail(byteCount: number): string {
    return this.#buffer.toString("utf8", Math.max(0, this.#length - byteCount), this.#length);
  }

  #truncate(chunk: Buffer): void {
    const previous = this.#buffer.subarray(
      Math.max(0, this.#length - RETAINED_BYTES),
      this.#length,
    );
    const tail = Buffer.concat([previous, chunk]).subarray(-RETAINED_BYTES);
    this.#droppedBytes += this.#length + chunk.length - tail.length;
    this.#length = tail.copy(this.#buffer);
    const notice = `[rootlast: dropped the first ${this.#droppedBytes} bytes of output]\n`;
    // The dot keeps the file out of a listing by the log's prefix; the rename is atomic for readers.
    const temporaryPath = join(dirname(this.#path), `.${basename(this.#path)}`);
    writeFileSync(temporaryPath, Buffer.concat([Buffer.from(notice), tail]));
    renameSync(temporaryPath, this.#path);
  }
}
