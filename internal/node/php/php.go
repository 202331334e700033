// Package php makes a PHP app an HTTP server on $PORT like any other, with a PHP-FPM and an nginx of its own.
// Each release thus gets a fresh opcode cache, and runs beside the old one.
package php

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// Serve runs both until ctx ends or either exits.
func Serve(ctx context.Context, public, children, maxUpload string) error {
	servers, _ := filepath.Glob("/usr/sbin/php-fpm*")
	if len(servers) == 0 {
		return errors.New("there is no /usr/sbin/php-fpm; add php-fpm to app.packages")
	}
	root, err := filepath.Abs(public)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "php-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	site := templates.PHPServer{Dir: dir, Root: dir + "/root", Port: os.Getenv("PORT"), MaxUpload: maxUpload, Forbidden: uploadFolders(root)}
	err = errors.Join(os.Symlink(root, site.Root),
		os.WriteFile(dir+"/nginx.conf", templates.Render(site), 0o600),
		os.WriteFile(dir+"/fpm.conf", templates.Render(templates.PHPPool{Dir: dir, Children: children, MaxUpload: maxUpload}), 0o600))
	if err != nil {
		return err
	}
	both, running := errgroup.WithContext(ctx)
	for _, line := range [][]string{
		{servers[len(servers)-1], "--fpm-config", dir + "/fpm.conf"},
		{"/usr/sbin/nginx", "-e", "stderr", "-c", dir + "/nginx.conf"},
	} {
		cmd := exec.CommandContext(running, line[0], line[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		both.Go(func() error { return errors.Join(fmt.Errorf("%s has exited", line[0]), cmd.Run()) })
	}
	if err := both.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

var unusual = regexp.MustCompile(`[^\w/-]`)

// uploadFolders matches scripts in the kept folders below root, so that an uploaded one never runs.
func uploadFolders(root string) (patterns []string) {
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return nil
		}
		if target, _ := filepath.EvalSymlinks(filepath.Join(root, name)); strings.HasPrefix(target, nodeapi.KeptDir+"/") {
			patterns = append(patterns, "^/"+unusual.ReplaceAllString(name, ".+")+`/.*\.php`)
		}
		return nil
	})
	return patterns
}
