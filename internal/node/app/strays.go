package app

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// disposable matches what frameworks can make again, or nobody reads back.
var disposable = regexp.MustCompile(`(?i)/(__pycache__|[^/]*cache[^/]*|logs?|pids|sockets|views|php-\d+)/|\.(log|pid|pyc|lock)$`)

// StrayFiles lists the files that the app has written where no other node, and no later release, would find them.
func StrayFiles(ctx context.Context, within time.Duration) (strays []string, err error) {
	const most = 1000
	live, err := liveSlot()
	if err != nil {
		return nil, err
	}
	since := time.Now().Add(-within)
	if staged, err := os.Stat(filepath.Join(live.dir(), "app.json")); err == nil && within == 0 {
		since = staged.ModTime()
	}
	// A file that vanishes makes find fail, and it has listed the rest all the same.
	found, _ := system.Output(ctx, "find", releaseDir(live.app.Release), "/tmp", "/var/tmp", "/var/lib", "/dev/shm", "/home/"+nodeapi.AppUser,
		"-type", "f", "-user", nodeapi.AppUser, "-newermt", fmt.Sprintf("@%d.%09d", since.Unix(), since.Nanosecond()), "-print0")
	for path := range strings.SplitSeq(found, "\x00") {
		if path != "" && !disposable.MatchString(path) && !strings.HasPrefix(path, "/var/lib/primetime") && !strings.HasPrefix(path, "/var/lib/nginx/") && len(strays) < most {
			strays = append(strays, strings.TrimPrefix(path, releaseDir(live.app.Release)+"/"))
		}
	}
	return strays, ctx.Err()
}
