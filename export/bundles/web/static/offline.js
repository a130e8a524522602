// The service worker, which keeps a copy of the whole site. The export fills in the digest.
const PREFIX = `bitlens ${self.registration.scope} `;
const CACHE = `${PREFIX}{digest}`;

async function keepSite() {
  const { files } = await (await fetch("bitlens-site.json", { cache: "no-cache" })).json();
  const requests = ["./", ...files].map((name) => new Request(name, { cache: "no-cache" }));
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
