// Writes meshopt.json and the KTX2 files, with the formats' own encoders: npm install meshoptimizer ktx2-encoder
import fs from "node:fs";
import { encodeToKTX2 } from "ktx2-encoder";
import { MeshoptDecoder as Decoder, MeshoptEncoder as Encoder } from "meshoptimizer";

await Promise.all([Encoder.ready, Decoder.ready]);
let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const bytes = (array) => new Uint8Array(array.buffer);
const floats = (count, value) => Float32Array.from({ length: count }, (_, k) => value(k));
const streams = [];

function add(data, stride, mode, filter = "NONE", version = 1) {
  const count = data.length / stride, decoded = new Uint8Array(data.length);
  const stream = Encoder.encodeGltfBuffer(data, count, stride, mode, version);
  Decoder.decodeGltfBuffer(decoded, count, stride, stream, mode, filter);
  const [packed, expected] = [stream, decoded].map((array) => Buffer.from(array).toString("base64"));
  streams.push({ mode, filter, count, stride, packed, expected });
}

// Its columns suit byte deltas, two-byte deltas, rotated exclusive or, literals and zeros.
const columns = [(k) => k * 257, (k) => k * 200 + ((k * 300) << 16), (k) => (random() * 256) << 5, () => random() * 2 ** 32, (k) => k >> 5];
const rows = bytes(Uint32Array.from({ length: 1500 }, (_, k) => columns[k % 5](Math.floor(k / 5))));
add(rows, 20, "ATTRIBUTES", "NONE", 0);
add(rows, 20, "ATTRIBUTES");
streams.push({ ...streams[1], packed: Buffer.from(Encoder.encodeVertexBufferLevel(rows, 300, 20, 3, 1)).toString("base64") });

const units = floats(160, () => random() - 0.5);
for (let k = 0; k < 160; k += 4) units.set(units.slice(k, k + 4).map((x) => x / Math.hypot(...units.slice(k, k + 4))), k);
add(Encoder.encodeFilterOct(units, 40, 4, 7), 4, "ATTRIBUTES", "OCTAHEDRAL");
add(Encoder.encodeFilterOct(units, 40, 8, 12), 8, "ATTRIBUTES", "OCTAHEDRAL");
add(Encoder.encodeFilterQuat(units, 40, 8, 12), 8, "ATTRIBUTES", "QUATERNION");
add(Encoder.encodeFilterExp(floats(120, (k) => (random() - 0.5) * 3 ** (k % 9)), 40, 12, 15), 12, "ATTRIBUTES", "EXPONENTIAL");
add(Encoder.encodeFilterColor(floats(160, random), 40, 4, 6), 4, "ATTRIBUTES", "COLOR");
add(Encoder.encodeFilterColor(floats(160, random), 40, 8, 11), 8, "ATTRIBUTES", "COLOR");

const grid = [];
for (let k = 0; k < 72; k++) if (k % 9 < 8) grid.push(k, k + 1, k + 9, k + 1, k + 10, k + 9);
const ordered = Uint32Array.from(grid);
Encoder.reorderMesh(ordered, true, false);
const indices = [...ordered, ...grid, ...floats(90, () => Math.floor(random() * 9)), ...floats(30, () => Math.floor(random() * 60000)), ...ordered];
for (const mode of ["TRIANGLES", "INDICES"]) {
  add(bytes(Uint16Array.from(indices)), 2, mode);
  add(bytes(Uint32Array.from(indices)), 4, mode);
}
fs.writeFileSync("meshopt.json", `[\n${streams.map((stream) => JSON.stringify(stream)).join(",\n")}\n]\n`);

// Red and green above, blue and yellow below.
const quarters = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]];
const data = Uint8Array.from({ length: 1024 }, (_, k) => quarters[((k >> 9) << 1) | ((k >> 5) & 1)][k & 3] ?? 255);
for (const [name, isUASTC] of [["etc1s", false], ["uastc", true]]) {
  const imageDecoder = async () => ({ data, width: 16, height: 16 });
  fs.writeFileSync(`${name}.ktx2`, await encodeToKTX2(data, { isUASTC, imageDecoder, needSupercompression: true }));
}
