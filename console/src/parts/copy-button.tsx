import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ReactNode, useState } from "react";

interface Props {
  text: string;
  label: string;
  icon?: LucideIcon;
  children?: ReactNode;
}

export function CopyButton({ text, label, icon: Icon = Copy, children }: Props): ReactNode {
  const [isCopied, setIsCopied] = useState(false);
  // A page that came over plain HTTP from another machine has no clipboard.
  if (!navigator.clipboard) return null;
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(text);
    setIsCopied(true);
    setTimeout(() => setIsCopied(false), 1500);
  };
  return (
    <button type="button" className={children ? undefined : "icon"} aria-label={label} title={label} onClick={copy}>
      {isCopied ? <Check /> : <Icon />}
      {children}
    </button>
  );
}
