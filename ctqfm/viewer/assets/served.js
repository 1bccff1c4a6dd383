// Supplies slices from `ctqfm view`, as they are needed. `packed.js` has the same interface.
const supply = (() => {
  const MOST_KEPT_BYTES = 128e6;
  const kept = new Map();

  async function get(path) {
    const response = await fetch(path).catch(() => {
      throw new Error("ctqfm view has ended, so nothing more can be loaded.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  // Undoes `_as_bytes` in server.py. While a plane is still being read, this gives its progress.
  async function load(path) {
    const response = await get(path);
    if (response.status === 202) return { progress: await response.text() };
    const about = JSON.parse(response.headers.get("X-Cut"));
    const bytes = await response.arrayBuffer();
    const size = about.shape[0] * about.shape[1];
    const layers = about.layers.map((name, i) => [name, new Float32Array(bytes, 4 * size * i, size)]);
    return { ...about, layers: Object.fromEntries(layers), bytes: bytes.byteLength };
  }

  function cut(series, axis, index) {
    const path = `${series}/${axis}/${index}`;
    const entry = kept.get(path) ?? { bytes: 0, cut: load(path) };
    kept.delete(path);
    kept.set(path, entry);
    entry.cut.then(
      ({ progress, bytes = 0 }) => {
        entry.bytes = bytes;
        if (progress) kept.delete(path);
        forgetOldest();
      },
      () => kept.delete(path),
    );
    return entry.cut;
  }

  function forgetOldest() {
    let total = [...kept.values()].reduce((sum, entry) => sum + entry.bytes, 0);
    for (const [path, entry] of kept) {
      if (total <= MOST_KEPT_BYTES) break;
      total -= entry.bytes;
      kept.delete(path);
    }
  }

  return {
    listed: JSON.parse(document.getElementById("data").textContent),
    describe: async (series) => (await get(`${series}`)).json(),
    cut,
  };
})();
