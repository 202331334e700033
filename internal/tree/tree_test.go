package tree

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); isLink && err == nil {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o640)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func scan(t *testing.T, dir string) Manifest {
	t.Helper()
	manifest, err := Scan(dir, func(path string, _ bool) bool { return path == ".staging" })
	if err != nil {
		t.Fatal(err)
	}
	return manifest
}

func packed(t *testing.T, dir string) []byte {
	t.Helper()
	var archive bytes.Buffer
	if err := Pack(&archive, dir, scan(t, dir)); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestMergeKeepsBothAndCanBeRepeated(t *testing.T) {
	outside, long := t.TempDir(), strings.Repeat("n", 251)+".jpg"
	here := map[string]string{"a/same": "1", "a/photo.jpg": "mine", ".env": "mine", "x": "a file", "trap": "->" + outside, long: "mine"}
	dir := folder(t, here)
	archive := packed(t, folder(t, map[string]string{
		"a/same": "1", "a/photo.jpg": "theirs", ".env": "theirs", "x/y/z": "deep", "trap/file": "caught", "new\n\xff": "odd", "link": "->a", long: "theirs",
	}))
	want := map[string]string{
		"a/photo.from-web-3.jpg": "theirs", ".env.from-web-3": "theirs", "x.from-web-3/y/z": "deep", "trap.from-web-3/file": "caught",
		"new\n\xff": "odd", "link": "->a", long[:240] + ".from-web-3.jpg": "theirs",
	}
	maps.Copy(want, here)
	for range 2 {
		merged, err := Merge(bytes.NewReader(archive), dir, ".staging", "web-3", Owner{os.Getuid(), os.Getgid()})
		if err != nil || len(merged.Clashes) != 5 {
			t.Fatalf("got %+v, %v", merged, err)
		}
		if delta := scan(t, dir).Since(scan(t, folder(t, want))); len(delta.Changed)+len(delta.Removed) > 0 {
			t.Errorf("the merged folder differs by %+v", delta)
		}
	}
	if len(scan(t, outside)) > 0 {
		t.Error("a file was written through a link")
	}
}

func TestDamageIsNoticed(t *testing.T) {
	dir := folder(t, map[string]string{"file": "precious"})
	if _, err := Verify(bytes.NewReader(bytes.Replace(packed(t, dir), []byte("precious"), []byte("previous"), 1))); err == nil {
		t.Error("an altered archive was accepted")
	}
	listed := scan(t, dir)
	for _, content := range []string{"previous", "precious, and more", "p"} {
		if err := os.WriteFile(dir+"/file", []byte(content), 0o640); err != nil || Pack(new(bytes.Buffer), dir, listed) == nil {
			t.Errorf("a file that became %q after its scan was packed (%v)", content, err)
		}
	}
}

func TestADeltaLeadsFromOneManifestToTheOther(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	some := func() (m Manifest) {
		for i := range 30 {
			if random.IntN(3) > 0 {
				m = append(m, Entry{Path: fmt.Sprint(i), Content: fmt.Sprint(random.IntN(2)), Mode: os.FileMode(random.IntN(2))})
			}
		}
		m.Sort()
		return m
	}
	for range 200 {
		if base, next := some(), some(); !slices.Equal(next.Since(base).Apply(base), next) {
			t.Fatalf("from %v to %v", base, next)
		}
	}
}
