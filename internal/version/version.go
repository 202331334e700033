// Package version holds this build's version.
package version

// Primetime is what `--version` prints, and what a config's `requires` is checked against.
const Primetime = "0.1.0"
