import { common, createLowlight } from "lowlight";

export const lowlight = createLowlight(common);

export function isLanguage(name: string | undefined): name is string {
  // The library looks names up in a plain object.
  return name !== undefined && !(name.toLowerCase() in {}) && lowlight.registered(name);
}
