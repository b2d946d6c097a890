import { crc32, deflateSync } from "node:zlib";
import type { Spectrogram } from "../../shared/client/support.ts";

const PNG_SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");
/** IHDR fields: bit depth 8, indexed colour, default compression and filter, no interlacing. */
const PIXEL_FORMAT = [8, 3, 0, 0, 0];

/** RGB stops from low to high power. Lightness is monotonic, so the scale works in greyscale. */
const COLOUR_STOPS = [
  [6, 7, 24],
  [28, 20, 72],
  [104, 30, 122],
  [200, 62, 104],
  [250, 146, 82],
  [253, 248, 190],
];

const PALETTE = Buffer.from(
  Array.from({ length: 256 * 3 }, (_, byteIndex) => {
    const position = (Math.floor(byteIndex / 3) / 256) * (COLOUR_STOPS.length - 1);
    const [from = 0, to = 0] = COLOUR_STOPS.slice(Math.floor(position)).map(
      (rgb) => rgb[byteIndex % 3],
    );
    return from + (to - from) * (position % 1);
  }),
);

/** Encodes a spectrogram as a PNG `data:` URL. */
export function encodePngDataUrl({ width, height, pixels }: Spectrogram): string {
  const levels = Buffer.from(pixels, "base64");
  // Each scanline starts with a filter type byte; 0 means no filter.
  const scanlines = Buffer.alloc((width + 1) * height);
  for (let row = 0; row < height; row++) {
    levels.copy(scanlines, row * (width + 1) + 1, row * width, (row + 1) * width);
  }
  const png = Buffer.concat([
    PNG_SIGNATURE,
    encodeChunk(
      "IHDR",
      Buffer.concat([encodeUint32(width), encodeUint32(height), Buffer.from(PIXEL_FORMAT)]),
    ),
    encodeChunk("PLTE", PALETTE),
    encodeChunk("IDAT", deflateSync(scanlines)),
    encodeChunk("IEND", Buffer.alloc(0)),
  ]);
  return `data:image/png;base64,${png.toString("base64")}`;
}

function encodeChunk(type: string, data: Buffer): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([encodeUint32(data.length), body, encodeUint32(crc32(body))]);
}

function encodeUint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
