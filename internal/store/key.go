package store

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/userfs"
)

// HomeVariable overrides where keys are kept.
const HomeVariable = "PRIMETIME_HOME"

var validID = regexp.MustCompile(`^[0-9a-f]{12}$`)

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

func createKey(location Location, provider string) (keyFile, error) {
	id, secret := make([]byte, 6), make([]byte, chacha20poly1305.KeySize)
	rand.Read(id)
	rand.Read(secret)
	key := keyFile{
		Header: Header{Format, hex.EncodeToString(id), location.Name, location.Environment, provider},
		Config: location.Config, Key: secret,
	}
	return key, key.write(location.Home)
}

// Claim records beside the key that the fleet exists and where its config now is.
func (s *Store) Claim() error { return s.markLive(true) }

func (s *Store) markLive(live bool) error {
	key, err := readKey(s.location.Home, s.ID)
	if err != nil || key.Live == live && key.Config == s.location.Config {
		return err
	}
	key.Live, key.Config = live, s.location.Config
	return key.write(s.location.Home)
}

// LostError means that a fleet exists whose store has been deleted.
type LostError struct {
	Header
	Dir string
}

func (e *LostError) Error() string {
	return fmt.Sprintf("fleet %s (%s) exists, but its state in %s is gone; put that folder back, or destroy the fleet and its data with `primetime down --discard-data`",
		e.Name, e.ID, e.Dir)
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
		return fault.Refused("%w", &LostError{key.Header, location.dir()})
	}
	if len(others) > 0 {
		return fmt.Errorf("there is %w named %s in environment %s, but there is with %s", ErrNoFleet, location.Name, location.Environment, strings.Join(others, " and "))
	}
	return fmt.Errorf("there is %w named %s here; `primetime up` creates it", ErrNoFleet, location.Name)
}
