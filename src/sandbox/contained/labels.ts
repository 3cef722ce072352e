/** On every container, Pod and policy, with the launch's id. */
export const LAUNCH_LABEL = "gangway.launch";

export function nameFor(id: string): string {
  return `gangway-${id}`;
}
