import typescript from "typescript-eslint";

// scripts/lint runs it at the top of the source tree, so that it also covers the tests.
export default [
  ...typescript.configs.recommended,
  ...typescript.configs.recommendedTypeChecked.map((each) => ({ ...each, files: ["**/*.ts"] })),
  {
    files: ["**/*.ts"],
    languageOptions: { parserOptions: { project: true } },
  },
  { files: ["**/clients/**"], rules: { eqeqeq: "error", "max-len": ["error", 100] } },
];
