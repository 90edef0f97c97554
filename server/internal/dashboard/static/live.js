// Keeps the page current: fetches it again and patches in what changed, which
// leaves focus, selection, scrolling and unfolded stacks as they are.

const interval = 2000;
const patience = 15000;
const indicator = document.getElementById("live");

// A row must not move from under a pointer that is about to click it, nor a
// question change while it is being read.
let aimingUntil = 0;
document.addEventListener("pointermove", (event) => {
  if (event.target.closest?.("tbody")) aimingUntil = performance.now() + interval;
});
const held = () => performance.now() < aimingUntil || document.querySelector(":popover-open");

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((node) => node.nodeName === child.nodeName && node.id === child.id);
    if (at < 0) return child;
    const [kept] = unused.splice(at, 1);
    patch(kept, child);
    return kept;
  });
  for (const node of unused) node.remove();
  children.forEach((child, i) => {
    if (old.childNodes[i] !== child) old.insertBefore(child, old.childNodes[i] ?? null);
  });
}

function show(state) {
  if (indicator.textContent === state) return;
  indicator.textContent = state;
  document.body.dataset.connection = state.toLowerCase();
  if (state === "Offline") document.title = "Offline · orderd";
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const main = page.querySelector("main");
  if (!main) return show("Offline"); // a proxy has answered in the server's place
  if (held()) return show("Held");
  patch(document.querySelector("main"), main);
  document.title = page.title;
  show("Live");
}

show("Live");
for (;;) {
  await new Promise((wake) => setTimeout(wake, interval));
  if (!document.hidden) await refresh().catch(() => show("Offline"));
}
