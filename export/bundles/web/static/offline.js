// The service worker, which keeps a copy of the whole site. The export fills in the digest.
const PREFIX = `bitlens ${self.registration.scope} `;
const CACHE = `${PREFIX}{digest}`;

const fresh = (name, integrity) => new Request(name, { cache: "no-cache", integrity });

// While an upload is half done, a checksum fails, and the older copy stays until a later visit.
async function keepSite() {
  const { files, checksums } = await (await fetch(fresh("bitlens-site.json", "{digest}"))).json();
  const requests = ["./", ...files].map((name) => fresh(name, checksums[name]));
  await (await caches.open(CACHE)).addAll(requests);
  await self.skipWaiting();
}

async function dropOlderCopies() {
  const older = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
  await self.clients.claim();
}

const answer = async (request) =>
  (await caches.match(request, { cacheName: CACHE, ignoreSearch: true })) ?? fetch(request);

self.addEventListener("install", (event) => event.waitUntil(keepSite()));
self.addEventListener("activate", (event) => event.waitUntil(dropOlderCopies()));
self.addEventListener("fetch", (event) => event.respondWith(answer(event.request)));
