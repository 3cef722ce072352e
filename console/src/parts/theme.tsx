import { Moon, Sun, SunMoon } from "lucide-react";
import { type ReactNode, useState } from "react";

const THEME = "gangway.theme";
const THEMES = [
  { name: "system", Icon: SunMoon },
  { name: "light", Icon: Sun },
  { name: "dark", Icon: Moon },
] as const;

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

export function ThemeButton(): ReactNode {
  const [name, setName] = useState(localStorage.getItem(THEME));
  const theme = THEMES.find((one) => one.name === name) ?? THEMES[0];
  const next = THEMES[THEMES.indexOf(theme) + 1] ?? THEMES[0];
  const change = (): void => {
    localStorage.setItem(THEME, next.name);
    applyTheme();
    setName(next.name);
  };
  return (
    <button
      type="button"
      className="icon"
      aria-label={`Theme: ${theme.name}`}
      title={`Theme: ${theme.name}`}
      onClick={change}
    >
      <theme.Icon />
    </button>
  );
}
