// Package examples carries the sample shop inside the CLI, for `primetime demo`.
package examples

import (
	"embed"
	"io/fs"
)

// Named one by one, so that the state and backups of a demo run here are never built in.
//
//go:embed shop/primetime.yaml shop/*.py shop/*.html shop/public
var files embed.FS

// Shop returns the sample shop's folder.
func Shop() fs.FS {
	shop, _ := fs.Sub(files, "shop") // fails only on an invalid name
	return shop
}
