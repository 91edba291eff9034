/** A glob as a regular expression for whole paths. It knows *, **, ?, [...] and {a,b}. */
export function globExpression(glob: string): RegExp {
  return new RegExp(`^${translate(glob)}$`, "s");
}

function translate(glob: string): string {
  return glob.replace(/\*\*\/|\*\*|\{[^{}]*,[^{}]*\}|\[[^\]]+\]|\\.|\W/gs, (token) => {
    if (token === "**/") return "(?:.*/)?";
    if (token === "**") return ".*";
    if (token === "*") return "[^/]*";
    if (token === "?") return "[^/]";
    if (token.length > 2 && token.startsWith("{"))
      return `(?:${token.slice(1, -1).split(",").map(translate).join("|")})`;
    if (token.length > 2) return token.replaceAll("\\", "\\\\").replace(/^\[!/, "[^");
    return token.slice(-1).replace(/\W/, "\\$&");
  });
}
