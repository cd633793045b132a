// Relays a project to WebSocket clients that cannot speak ZeroMQ, such as a mini-program behind a tunnel.
//
//     RELAY_TOKEN=... [RELAY_PORT=...] node relay.mjs CONNECTION_FILE [KEY_FILE]
//
// A client opens ws://127.0.0.1:PORT/?after=SEQ with the header "Authorization: Bearer TOKEN".
// It gets {"event": ...} for each event. It sends {"id": ..., "command": ...}, and gets {"id": ..., "reply": ...}.

import { createHash, timingSafeEqual } from "node:crypto";
import { WebSocketServer } from "ws";
import { Client } from "./subscriber.mjs";

const { RELAY_TOKEN: token = "", RELAY_PORT: port = 0 } = process.env;
if (token.length < 16) throw new Error("Set RELAY_TOKEN to a secret of at least 16 characters.");

const digest = (text) => createHash("sha256").update(text).digest();
const plait = new Client(...process.argv.slice(2));
const server = new WebSocketServer({
  host: "127.0.0.1",
  port: Number(port),
  maxPayload: 1 << 20,
  verifyClient: ({ req }) => timingSafeEqual(digest(req.headers.authorization ?? ""), digest(`Bearer ${token}`)),
});

server.on("listening", () => console.log(`ws://127.0.0.1:${server.address().port}`));

server.on("connection", async (peer, request) => {
  const gone = new AbortController();
  const send = (message) => new Promise((sent) => peer.send(JSON.stringify(message), sent));
  peer.on("close", () => gone.abort());
  peer.on("error", () => peer.terminate());
  peer.on("message", async (data) => {
    try {
      const { id, command } = JSON.parse(data);
      await send({ id, reply: (await plait.ask(command ?? null)) ?? null }); // null: no answer in time
    } catch (error) {
      await send({ reply: { type: "Rejected", reason: error.message, usage: true } });
    }
  });
  try {
    const after = Number(new URL(request.url, "ws://relay").searchParams.get("after"));
    // Waiting for each send keeps a slow phone's backlog in Plait's journal, not in this process.
    for await (const event of plait.follow(after, gone.signal)) await send({ event });
  } catch {
    peer.close(1011, "cannot follow from there");
  }
});
