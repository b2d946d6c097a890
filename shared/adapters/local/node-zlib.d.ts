// Node 26 has this function, but @types/node 26.6 does not declare it.

declare module "node:zlib" {
  function crc32c(data: string | NodeJS.ArrayBufferView, value?: number): number;
}
