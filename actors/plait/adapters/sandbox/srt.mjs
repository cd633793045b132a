// Runs one shell command under srt: node srt.mjs LIBRARY SETTINGS COMMAND [ARGUMENT...]
// The program `srt` always restricts the network, and reports success for a command that a signal ended.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { pathToFileURL } from "node:url";

const [library, settings, start, ...words] = process.argv.slice(2);
const command = [start, ...words.map((word) => `'${word.replaceAll("'", "'\\''")}'`)].join(" ");
const { SandboxManager } = await import(pathToFileURL(library));
// srt gives its bridge to the proxy 0.6 s to start, which a busy machine outlasts.
for (let triesLeft = 5; ; triesLeft--) {
  try {
    await SandboxManager.initialize(JSON.parse(settings));
    break;
  } catch (error) {
    if (!triesLeft || !error.message.includes("bridge sockets")) throw error;
  }
}
const child = spawn(await SandboxManager.wrapWithSandbox(command), { shell: true, stdio: "inherit" });
child.on("exit", (code, signal) => {
  SandboxManager.cleanupAfterCommand();
  process.exit(code ?? 128 + constants.signals[signal]);
});
