// Supplies the slices that a report holds. `served.js` has the same interface.
const supply = (() => {
  const listed = JSON.parse(document.getElementById("data").textContent);

  // Undoes `packed` in packing.py.
  async function unpack({ data, chained }) {
    const packed = new Blob([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))]);
    const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const levels = new Float64Array(bytes.length / 4);
    for (let i = 0, n = levels.length; i < n; i++) {
      const folded = bytes[i] | (bytes[n + i] << 8) | (bytes[2 * n + i] << 16) | (bytes[3 * n + i] << 24);
      levels[i] = ((folded >>> 1) ^ -(folded & 1)) + (chained && i ? levels[i - 1] : 0);
    }
    return levels;
  }

  async function unpackCut({ layers, ...about }) {
    const values = {};
    for (const [name, layer] of Object.entries(layers)) {
      const levels = await unpack(layer);
      const base = values[layer.above];
      values[name] = Float32Array.from(levels, (level, i) => level * layer.step + (base ? base[i] : 0));
    }
    for (const [name, { unknown }] of Object.entries(layers)) {
      if (unknown) (await unpack(unknown)).forEach((is, i) => is && (values[name][i] = NaN));
    }
    return { ...about, layers: values };
  }

  return {
    listed,
    describe: async (series) => listed[series],
    cut(series, axis, index) {
      const packed = listed[series].cuts[index];
      return (packed.unpacked ??= unpackCut(packed));
    },
  };
})();
