// Prints a project's events, one a line: the stored ones, then the live ones.
//
//     node subscriber.mjs CONNECTION_FILE [KEY_FILE]

import { readFileSync, realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Request, Subscriber } from "zeromq";

const read = (file) => JSON.parse(readFileSync(file, "utf8"));

function unlessTimeout(error) {
  if (error.code !== "EAGAIN") throw error;
}

export class Client {
  constructor(connectionFile, keyFile) {
    this.connection = read(connectionFile);
    this.options = { linger: 0 };
    if (this.connection.server_key) {
      const key = read(keyFile);
      this.options.curveServerKey = this.connection.server_key;
      this.options.curvePublicKey = key.public;
      this.options.curveSecretKey = key.secret;
    }
  }

  // The reply, or undefined if none comes in time. Each command has its own socket: a REQ cannot outlive a lost reply.
  async ask(command, timeout = 30_000) {
    const socket = new Request({ ...this.options, sendTimeout: timeout, receiveTimeout: timeout });
    try {
      socket.connect(this.connection.commands);
      await socket.send(JSON.stringify(command));
      return JSON.parse((await socket.receive())[0]);
    } catch (error) {
      unlessTimeout(error);
    } finally {
      socket.close();
    }
  }

  // Each stored event after `seq` once and in order, with live text between them.
  async *follow(seq = 0, signal = undefined) {
    const live = new Subscriber({ ...this.options, receiveTimeout: 1000 });
    live.subscribe("");
    live.connect(this.connection.events);
    try {
      let behind = true;
      while (!signal?.aborted) {
        if (behind) {
          const page = await this.ask({ type: "Replay", after: seq }, 5000);
          if (page?.type === "Rejected") throw new Error(page.reason);
          for (const event of page?.events ?? []) {
            seq = event.seq;
            yield event;
          }
          behind = page?.events.length !== 0;
          continue;
        }
        const frames = await live.receive().catch(unlessTimeout);
        const event = frames && JSON.parse(frames[1]);
        behind = !event || event.seq > seq + 1; // silence may hide a gap too
        if (event && (event.seq === undefined || event.seq === seq + 1)) {
          seq = event.seq ?? seq;
          yield event;
        }
      }
    } finally {
      live.close();
    }
  }
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  for await (const event of new Client(...process.argv.slice(2)).follow()) console.log(JSON.stringify(event));
}
