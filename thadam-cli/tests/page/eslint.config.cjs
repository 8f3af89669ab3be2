// CommonJS, since only that finds its modules through NODE_PATH.
module.exports = [
  require("@eslint/js").configs.recommended,
  {
    rules: {
      // The type checker knows which names a browser has.
      "no-undef": "off",
      eqeqeq: "error",
      "max-len": ["error", 110],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
