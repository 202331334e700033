package config

import (
	"os"
	"strings"

	"github.com/primetime-cli/primetime/internal/bucket"
)

// The variables with the keys to the state's bucket. They are not among the app's secrets, which the app can read.
const (
	StateAccessVariable = "PRIMETIME_STATE_ACCESS_KEY_ID"
	StateSecretVariable = "PRIMETIME_STATE_SECRET_ACCESS_KEY"
)

// StateBucket returns nil if the state is kept in the project.
func (c *Config) StateBucket() *bucket.Settings {
	if c.State == "" {
		return nil
	}
	return new(c.Bucket(strings.TrimPrefix(c.State, "s3://"), map[string]string{
		accessKeySecret: os.Getenv(StateAccessVariable), secretKeySecret: os.Getenv(StateSecretVariable),
	}))
}

func (c *checker) state() {
	if place := c.project.StateBucket(); place != nil && (!strings.HasPrefix(c.project.State, "s3://") || !bucketName.MatchString(place.Name)) {
		c.fail("state", "%q is not a place in a bucket; write it like s3://BUCKET/PREFIX", c.project.State)
	}
}

// Locate reads just enough of a config to find its fleet: the name and the state's bucket. A slip elsewhere in the
// file cannot block an incident command.
func Locate(file string) (*Config, error) {
	c := read(file)
	if c.project == nil {
		return nil, c.err()
	}
	given := c.project.Provider
	c.project.Provider.dropUnused()
	c.project.S3.Region = strings.ToLower(c.project.S3.Region)
	if c.state(); fleetName.MatchString(c.project.Name) && !c.failed["state"] {
		return &c.project.Config, nil
	}
	c.project.Provider = given
	c.check()
	return nil, c.err()
}
