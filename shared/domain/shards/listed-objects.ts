import type { StoredObject } from "../../schema/receipt.ts";
import { ByteBuffer } from "../../util/byte-buffer.ts";
import { StringTable } from "../../util/string-table.ts";
import { compareByPath } from "./receipts.ts";

/** Replaces the owner key in a path, so that many paths share a template. No path contains it. */
const OWNER_PLACEHOLDER = "\0";

/** The byte offsets of an object record's fields. An owner's records form a linked list. */
const FIELD_OFFSETS = { next: 0, templateId: 4, crc32c: 8, size: 12 } as const;
const RECORD_BYTES = 20;
const NO_RECORD = -1;

/** The objects of a listing by attempt, in about 40 bytes for each attempt and 20 for each object. */
export class ListedObjects {
  readonly #owners = new StringTable();
  readonly #templates: string[] = [];
  readonly #templateIds = new Map<string, number>();
  readonly #records = new ByteBuffer();
  /** By owner ID, the offset of the first record. */
  readonly #firstOffsets: Int32Array;

  constructor(maxOwnerCount: number) {
    this.#firstOffsets = new Int32Array(maxOwnerCount).fill(NO_RECORD);
  }

  /** Returns consecutive IDs from 0. If a key is added twice, its objects belong to the last ID. */
  addOwner(ownerKey: string): number {
    return this.#owners.append(ownerKey);
  }

  findOwnerId(ownerKey: string): number | undefined {
    return this.#owners.findId(ownerKey);
  }

  /** Replaces the owner's object that has the same path, if there is one. */
  setObject(ownerId: number, ownerKey: string, { path, size, crc32c }: StoredObject): void {
    const template = path.replace(ownerKey, OWNER_PLACEHOLDER);
    const templateId = this.#templateIds.getOrInsertComputed(
      template,
      () => this.#templates.push(template) - 1,
    );
    const firstOffset = this.#firstOffsets[ownerId] ?? NO_RECORD;
    let offset = firstOffset;
    while (offset !== NO_RECORD && this.#readField(offset, "templateId") !== templateId) {
      offset = this.#readField(offset, "next");
    }
    if (offset === NO_RECORD) {
      offset = this.#firstOffsets[ownerId] = this.#records.allocate(RECORD_BYTES);
      this.#records.bytes.writeInt32LE(firstOffset, offset + FIELD_OFFSETS.next);
      this.#records.bytes.writeInt32LE(templateId, offset + FIELD_OFFSETS.templateId);
    }
    this.#records.bytes.writeUInt32LE(crc32c, offset + FIELD_OFFSETS.crc32c);
    this.#records.bytes.writeDoubleLE(size, offset + FIELD_OFFSETS.size);
  }

  /** Returns new objects, sorted by path. */
  getObjects(ownerId: number): StoredObject[] {
    const ownerKey = this.#owners.getText(ownerId);
    const { bytes } = this.#records;
    const objects: StoredObject[] = [];
    let offset = this.#firstOffsets[ownerId] ?? NO_RECORD;
    for (; offset !== NO_RECORD; offset = this.#readField(offset, "next")) {
      const template = this.#templates[this.#readField(offset, "templateId")] ?? "";
      objects.push({
        path: template.replace(OWNER_PLACEHOLDER, ownerKey),
        size: bytes.readDoubleLE(offset + FIELD_OFFSETS.size),
        crc32c: bytes.readUInt32LE(offset + FIELD_OFFSETS.crc32c),
      });
    }
    return objects.length > 1 ? objects.sort(compareByPath) : objects;
  }

  #readField(offset: number, name: "next" | "templateId"): number {
    return this.#records.bytes.readInt32LE(offset + FIELD_OFFSETS[name]);
  }
}
