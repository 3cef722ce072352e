import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { World } from "./world.ts";

/**
 * Gives the user a proxy on loopback that ends every tunnel to `hosts` at `listener`, and a CA that vouches for it.
 * Returns each request that the proxy gets.
 */
export async function fakeInternet(world: World, hosts: string[], listener: RequestListener) {
  const file = (name: string) => join(world.root, name);
  const certificate = (name: string, ...extra: string[]) => {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`.split(" ");
    execFileSync("openssl", [...args, "-keyout", file(`${name}.key`), "-out", file(`${name}.pem`), ...extra], {
      stdio: "ignore",
    });
  };
  certificate("ca");
  const names = `subjectAltName=${hosts.map((host) => `DNS:${host}`).join(",")}`;
  certificate(
    "mock",
    "-CA",
    file("ca.pem"),
    "-CAkey",
    file("ca.key"),
    "-addext",
    names,
    "-addext",
    "basicConstraints=CA:false",
  );

  const seen: { target?: string; login?: string }[] = [];
  const tls = createTlsServer({ key: readFileSync(file("mock.key")), cert: readFileSync(file("mock.pem")) }, listener);
  tls.on("upgrade", (_, socket) => socket.end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"));
  const proxy = createServer((request, response) => {
    seen.push({ target: request.url, login: request.headers["proxy-authorization"] });
    listener(request, response);
  }).on("connect", (request, socket) => {
    seen.push({ target: request.url, login: request.headers["proxy-authorization"] });
    socket.on("error", () => {});
    if (!hosts.includes(request.url?.split(":")[0] ?? "")) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    tls.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const address = `http://me:proxy%20password@127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  Object.assign(world.env, {
    HTTPS_PROXY: address,
    HTTP_PROXY: address,
    NODE_EXTRA_CA_CERTS: file("ca.pem"),
    SSL_CERT_FILE: file("ca.pem"),
  });
  return seen;
}
