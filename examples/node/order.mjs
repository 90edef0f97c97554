// Places an order and waits for its outcome: node order.mjs ORDER_NUMBER
import { setTimeout as sleep } from "node:timers/promises";

const orderd = process.env.ORDERD_URL ?? "http://127.0.0.1:8051";
const headers = { "Content-Type": "application/json", Authorization: `Bearer ${process.env.CLIENT_TOKEN ?? ""}` };

// Repeats a call while orderd is away or full. The same order is accepted only once.
async function call(path, body) {
  for (;;) {
    const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
    const response = await fetch(orderd + path, request).catch((error) => console.error(`${error.cause ?? error}`));
    if (response?.ok) return response;
    const refusal = await response?.text();
    if (response && ![429, 503].includes(response.status)) throw new Error(refusal);
    await sleep(1000 * (response?.headers.get("Retry-After") ?? 1));
  }
}
const get = async (path) => (await call(path)).json();

const orderNumber = process.argv[2];
if (!orderNumber) {
  console.error("usage: node order.mjs ORDER_NUMBER");
  process.exit(2);
}
const items = [{ sku: "tea", quantity: 2, unitPrice: 1299 }];
const placed = await call("/v1/orders", { account: "hello", orderNumber, currency: "EUR", items });

let ticket;
do ticket = await get(`/v1/tickets/${placed.headers.get("Ticket-Id")}?wait=30s`);
while (!ticket.finishTime);

const order = await get(`/v1/orders/${encodeURIComponent(orderNumber)}`);
console.log(order.orderNumber, order.status, order.total, order.receipt || order.reason);
