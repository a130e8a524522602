// The last step of a picture code: from its border's cells to its payload.
import { corrected } from "./correction.js";

function crc32(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

function opened(block, { version, capacity }) {
  const [length, body] = [block[0] & 0x3f, block.subarray(0, 1 + capacity)];
  const isWhole =
    block[0] >> 6 === version &&
    length <= capacity &&
    !body.subarray(1 + length).some(Boolean) &&
    crc32(body) === new DataView(block.buffer).getUint32(body.length);
  return isWhole ? block.slice(1, 1 + length) : null;
}

// The payload, or null. A cell is above 0 if it is dark. `density` is from settings.json.
export function readCells(cells, density) {
  const bytes = density.mask.map((_, place) => [...cells.slice(8 * place, 8 * place + 8)]);
  const block = Uint8Array.from(
    bytes,
    (bits, place) => bits.reduce((byte, cell) => (byte << 1) | (cell > 0), 0) ^ density.mask[place],
  );
  const faintest = bytes.map((bits) => Math.min(...bits.map(Math.abs)));
  const doubtful = [...bytes.keys()].sort((a, b) => faintest[a] - faintest[b]);
  return (
    opened(block, density) ??
    opened(corrected(block, density.parity), density) ??
    opened(corrected(block, density.parity, doubtful.slice(0, density.doubtful)), density)
  );
}
