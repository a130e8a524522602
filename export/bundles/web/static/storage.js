// What the page keeps on the device. A browser may refuse, or be full.
const PREFIX = `bitlens 1 ${new URL(".", import.meta.url).pathname} `; // 1 is the format

export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

// Returns whether it was kept.
export function remember(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
