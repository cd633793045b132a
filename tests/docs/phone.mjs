// Stands in for a mini-program: sends its arguments to the relay, and prints what comes back.

import WebSocket from "ws";

const [address, token, ...messages] = process.argv.slice(2);
const socket = new WebSocket(address, { headers: { Authorization: `Bearer ${token}` } });
socket.on("open", () => messages.forEach((message) => socket.send(message)));
socket.on("message", (data) => console.log(String(data)));
socket.on("error", (error) => console.log(error.message));
