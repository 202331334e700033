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
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/templates"
)

// roomyCache replaces limits that a shop with a few plugins outgrows, after which PHP compiles on every request.
const roomyCache = `opcache.memory_consumption = 256
opcache.interned_strings_buffer = 32
opcache.max_accelerated_files = 65000
`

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
		os.WriteFile(dir+"/opcache.ini", []byte(roomyCache), 0o600),
		os.WriteFile(dir+"/nginx.conf", templates.Render(site), 0o600),
		os.WriteFile(dir+"/fpm.conf", templates.Render(templates.PHPPool{Dir: dir, Children: children, MaxUpload: maxUpload}), 0o600))
	if err != nil {
		return err
	}
	both, running := errgroup.WithContext(ctx)
	run := func(program string, args ...string) error {
		cmd := exec.CommandContext(running, program, args...)
		// An empty entry stands for PHP's own folder, whose files come later and so win.
		cmd.Env = append(os.Environ(), "PHP_INI_SCAN_DIR="+dir+":"+os.Getenv("PHP_INI_SCAN_DIR"))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		return errors.Join(fmt.Errorf("%s has exited", program), cmd.Run())
	}
	both.Go(func() error { return run(servers[len(servers)-1], "--fpm-config", dir+"/fpm.conf") })
	both.Go(func() error {
		// nginx alone would pass a health check that names a plain file, while every script still failed.
		if err := wait.Until(running, 10*time.Millisecond, func() error { _, err := os.Stat(dir + "/php.sock"); return err }); err != nil {
			return err
		}
		return run("/usr/sbin/nginx", "-e", "stderr", "-c", dir+"/nginx.conf")
	})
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
