// A single-threaded stdio tool server. It writes its process id to NAME.pid, and its tool blocks the
// whole process until the file NAME.release exists.
import { existsSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const pathPrefix = process.argv[2];
writeFileSync(`${pathPrefix}.pid`, String(process.pid));

const handlers = {
  initialize: () => ({ protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'blocking', version: '1' } }),
  ping: () => ({}),
  'tools/list': () => ({ tools: [{ name: 'block', inputSchema: { type: 'object' } }] }),
  'tools/call'() {
    writeFileSync(`${pathPrefix}.started`, '');
    while (!existsSync(`${pathPrefix}.release`)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
    return { content: [{ type: 'text', text: 'ok' }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (id === undefined) continue;
  const outcome = handlers[method] ? { result: handlers[method]() } : { error: { code: -32601, message: 'no such method' } };
  console.log(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }));
}
