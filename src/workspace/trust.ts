import { existsSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import type { Environment } from "../core/selection.ts";
import { readSmall } from "./files.ts";
import type { SessionHome } from "./home.ts";

export const BUNDLE_FILE = ".gangway/ca-bundle.pem";
const EXTRA_FILE = ".gangway/ca-extra.pem";
const KNOWN_CHARS = 2 ** 21;
/** Each of a server's sessions keeps the user's certificates, which can be all of the system's. They share these. */
const known = new LRUCache<string, string>({ maxSize: KNOWN_CHARS, sizeCalculation: ({ length }) => length });
/** Debian and Alpine, Fedora, SUSE, macOS. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
/** Each names all the CAs that its programs trust, where Node's adds to its own. */
const BUNDLE_VARIABLES = [
  ...["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"],
  ...["CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE"],
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Makes a sandbox trust the broker's CA, beside the system's and the user's. `more` are those of tools' settings. */
export async function trustBroker(
  home: SessionHome,
  authority: string,
  env: Environment,
  more: string[] = [],
): Promise<Environment> {
  const extra = [authority.trim(), ...certificatesAt(env.NODE_EXTRA_CA_CERTS)];
  const text = (all: string[]): string => `${[...new Set(all)].join("\n")}\n`;
  home.write({ [EXTRA_FILE]: text(extra), [BUNDLE_FILE]: text([...extra, ...more, ...(await commonlyTrusted(env))]) });
  return trustVariables(home.folder);
}

export function trustVariables(home: string): Environment {
  const bundles = BUNDLE_VARIABLES.map((name) => [name, join(home, BUNDLE_FILE)]);
  return { ...Object.fromEntries(bundles), NODE_EXTRA_CA_CERTS: join(home, EXTRA_FILE) };
}

/** The system's, and those that the variables name. */
export async function commonlyTrusted(env: Environment): Promise<string[]> {
  const system = certificatesAt(SYSTEM_BUNDLES.find(existsSync));
  const files = new Set(["NODE_EXTRA_CA_CERTS", ...BUNDLE_VARIABLES].map((name) => env[name]));
  const roots = system.length > 0 ? system : (await import("node:tls")).rootCertificates;
  return [...[...files].flatMap((file) => certificatesAt(file)), ...roots];
}

export function certificatesAt(file: string | undefined, hidden: string[] = []): string[] {
  return file ? readSmall(file, hidden).flatMap(certificatesIn) : [];
}

/** Only these, because such a text may also hold a private key. */
export function certificatesIn(text: string): string[] {
  return (text.match(CERTIFICATE) ?? []).map((found) => {
    // A copy, because a part of a string keeps the whole of it in memory.
    const certificate = known.get(found) ?? structuredClone(found);
    known.set(certificate, certificate);
    return certificate;
  });
}
