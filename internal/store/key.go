package store

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/userfs"
)

// HomeVariable overrides where keys are kept.
const HomeVariable = "PRIMETIME_HOME"

// KeyVariable may hold what `state key` prints, for a machine that keeps no files.
const KeyVariable = "PRIMETIME_KEY"

// ValidID reports whether text could be a fleet's id.
func ValidID(text string) bool { return regexp.MustCompile(`^[0-9a-f]{12}$`).MatchString(text) }

// Home returns the folder that holds the user's keys. Under sudo it is still the invoking user's.
func Home() (string, error) {
	if home := os.Getenv(HomeVariable); home != "" {
		return filepath.Abs(home)
	}
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		account, err := user.Lookup(name)
		if err != nil {
			return "", fmt.Errorf("find the home folder: %w; set %s", err, HomeVariable)
		}
		return filepath.Join(account.HomeDir, ".config", "primetime"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".config", "primetime"), err
}

// keyFile also remembers where its store is, so that a deleted store is not mistaken for a fresh start.
type keyFile struct {
	Header
	Config string `json:"config"`
	Place  string `json:"place,omitempty"` // the bucket
	Live   bool   `json:"live"`
	Key    []byte `json:"key"`
}

func keyDir(home, id string) string  { return filepath.Join(home, "fleets", id) }
func keyPath(home, id string) string { return filepath.Join(keyDir(home, id), "key.json") }

// PrivateDir is a folder outside the project for this fleet's unencrypted files. It goes when the fleet does.
func (s *Store) PrivateDir() string { return keyDir(s.location.Home, s.ID) }

// Forget removes a fleet's key.
func Forget(home, id string) error { return os.RemoveAll(keyDir(home, id)) }

func readKey(home, id string) (key keyFile, err error) {
	data, err := os.ReadFile(keyPath(home, id))
	if err != nil {
		return key, err
	}
	if err := json.Unmarshal(data, &key); err != nil {
		return key, fmt.Errorf("%s is damaged", keyPath(home, id))
	}
	return key, nil
}

func (k keyFile) write(home string) error {
	data, err := json.MarshalIndent(k, "", "  ")
	if err != nil {
		return err
	}
	if err := userfs.MkdirAll(keyDir(home, k.ID), 0o700); err != nil {
		return err
	}
	return userfs.WriteFile(keyPath(home, k.ID), data)
}

// Key is the line that lets a colleague in.
func (s *Store) Key() string { return s.ID + "-" + hex.EncodeToString(s.secret) }

func parseKey(line, id string) ([]byte, error) {
	secret, ours := strings.CutPrefix(strings.Trim(line, "\ufeff \t\r\n"), id+"-")
	key, err := hex.DecodeString(secret)
	if !ours || err != nil || len(key) != chacha20poly1305.KeySize {
		return nil, fmt.Errorf("it is not the whole of what `primetime state key` prints for fleet %s; each fleet has a new key", id)
	}
	return key, nil
}

func findKey(home, id string) ([]byte, error) {
	file, err := readKey(home, id)
	if line := os.Getenv(KeyVariable); err != nil && line != "" {
		if file.Key, err = parseKey(line, id); err != nil {
			err = fmt.Errorf("%s: %w", KeyVariable, err)
		}
	}
	return file.Key, err
}

// Join keeps a colleague's key, once check has read something with it.
func Join(location Location, line string, check func(*Store) error) error {
	header, at, err := readHeader(location)
	if errors.Is(err, ErrNoFleet) {
		return fault.Usage("there is no fleet to join in %s; use the same state key in the config, and the same -e, as your colleague", location.shelf().path(""))
	} else if err != nil {
		return err
	}
	key, err := parseKey(line, header.ID)
	if err != nil {
		return fault.Usage("%w", err)
	}
	s, err := newStore(location, at, header, key)
	if err != nil {
		return err
	}
	if check(s) != nil {
		return fault.Usage("that key does not open the fleet's state; copy it again")
	}
	return s.markLive(true)
}

func (s *Store) markLive(live bool) error {
	key := keyFile{Header: s.Header, Config: s.location.Config, Live: live, Key: s.secret}
	if _, inProject := s.shelf.(folder); !inProject {
		key.Place = s.location.place()
	}
	if old, _ := readKey(s.location.Home, s.ID); reflect.DeepEqual(old, key) {
		return nil
	}
	return key.write(s.location.Home)
}

// LostError means that a fleet exists whose store has been deleted.
type LostError struct {
	// Store has the fleet's key and its spare files, and is otherwise empty.
	*Store
}

func (e *LostError) Error() string {
	return fmt.Sprintf("fleet %s (%s) exists, but its state in %s is gone; put that back, rebuild it with `primetime state recover`, "+
		"or destroy the fleet and its data with `primetime down --discard-data`", e.Name, e.ID, e.path(""))
}

func explainAbsence(location Location) error {
	fleets, _ := os.ReadDir(filepath.Join(location.Home, "fleets"))
	var others []string
	for _, fleet := range fleets {
		key, err := readKey(location.Home, fleet.Name())
		if err != nil || !key.Live || key.Config != location.Config {
			continue
		}
		if key.Environment != location.Environment {
			others = append(others, "-e "+key.Environment)
			continue
		}
		if key.Name != location.Name {
			return fault.Refused("%s started a fleet named %s that still exists; set the name back, and run `primetime down` before renaming it", location.Config, key.Name)
		}
		if key.Place != "" && key.Place != location.place() {
			return fault.Refused("the state of %s is in %s; set state in %s back to lead there", key.Name, key.Place, location.Config)
		}
		if _, err := location.shelf().read(tombstone(key.ID)); err == nil {
			_ = Forget(location.Home, key.ID) // or next time
			continue
		}
		empty, err := newStore(location, location.shelf(), key.Header, key.Key)
		if err != nil {
			return err
		}
		return fault.Refused("%w", &LostError{empty})
	}
	if len(others) > 0 {
		return fmt.Errorf("there is %w named %s in environment %s, but there is with %s", ErrNoFleet, location.Name, location.Environment, strings.Join(others, " and "))
	}
	up := "primetime up"
	if location.Environment != DefaultEnvironment {
		up = "primetime -e " + location.Environment + " up"
	}
	return fmt.Errorf("there is %w named %s here; `%s` creates it", ErrNoFleet, location.Name, up)
}
