/** A command that runs another under a host name of its own. Only a lease can then tell others that it has died. */
export function onMachine(name: string, ...command: string[]): [program: string, args: string[]] {
  const apart = ["--uts", ...(process.getuid?.() === 0 ? [] : ["--map-root-user"])];
  return ["unshare", [...apart, "sh", "-c", 'hostname "$0" && exec "$@"', name, ...command]];
}
