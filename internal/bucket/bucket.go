// Package bucket works with a bucket of any S3-compatible store. It can delete objects, and never a bucket.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/primetime-cli/primetime/internal/relay"
)

// Settings name a place in a bucket, and the keys to it.
type Settings struct {
	Endpoint  string `json:"endpoint"`
	Region    string `json:"region"`
	Name      string `json:"name"`
	Prefix    string `json:"prefix"` // empty, or ending in a slash
	AccessKey string `json:"access_key"`
	SecretKey string `json:"secret_key"`
}

func (s Settings) String() string { return "s3://" + s.Name + "/" + s.Prefix }

// Bucket is an open place. Names of objects are below its prefix.
type Bucket struct {
	Settings
	client *minio.Client
}

// Open dials nothing yet. With no keys it uses those in AWS's variables or credentials file.
func (s Settings) Open(detours relay.Detours) (*Bucket, error) {
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.Proxy, transport.DialContext = nil, detours.Dial
	keys := credentials.NewStaticV4(s.AccessKey, s.SecretKey, "")
	if s.AccessKey == "" {
		keys = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	}
	client, err := minio.New(endpoint.Host, &minio.Options{Creds: keys, Secure: secure, Region: s.Region, Transport: transport, MaxRetries: 5})
	return &Bucket{s, client}, err
}

func (b *Bucket) about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s%s at %s: %w", b.Settings, name, b.Endpoint, err)
}

// Ensure creates the bucket, private, unless it exists.
func (b *Bucket) Ensure(ctx context.Context) error {
	exists, err := b.client.BucketExists(ctx, b.Name)
	if err == nil && !exists {
		err = b.client.MakeBucket(ctx, b.Name, minio.MakeBucketOptions{Region: b.Region})
	}
	return b.about("", err)
}

// Object is one entry of a listing.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
	etag     string
}

// List visits the objects in order of name.
func (b *Bucket) List(ctx context.Context, visit func(Object)) error {
	for found := range b.client.ListObjectsIter(ctx, b.Name, minio.ListObjectsOptions{Prefix: b.Prefix, Recursive: true}) {
		if found.Err != nil {
			return b.about("", found.Err)
		}
		visit(Object{strings.TrimPrefix(found.Key, b.Prefix), found.Size, found.LastModified, found.ETag})
	}
	return ctx.Err()
}

// Put stores a file. The store checks its MD5, and shows it only once it is whole.
func (b *Bucket) Put(ctx context.Context, name, path string) error {
	return b.put(ctx, name, path, nil)
}

func (b *Bucket) put(ctx context.Context, name, path string, metadata map[string]string) error {
	_, err := b.client.FPutObject(ctx, b.Name, b.Prefix+name, path, minio.PutObjectOptions{SendContentMd5: true, UserMetadata: metadata})
	return b.about(name, err)
}

// Below returns a place inside this one.
func (b *Bucket) Below(folder string) *Bucket {
	below := *b
	below.Prefix += folder + "/"
	return &below
}

// Write stores a small object.
func (b *Bucket) Write(ctx context.Context, name string, content []byte) error {
	_, err := b.client.PutObject(ctx, b.Name, b.Prefix+name, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{SendContentMd5: true})
	return b.about(name, err)
}

// IsMissing reports whether an error is the store's word that an object does not exist, in a bucket that does.
func IsMissing(err error) bool {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer.Code == minio.NoSuchKey
}

// Get writes an object's content.
func (b *Bucket) Get(ctx context.Context, name string, to io.Writer) error {
	object, err := b.client.GetObject(ctx, b.Name, b.Prefix+name, minio.GetObjectOptions{})
	if err == nil {
		defer object.Close()
		_, err = io.Copy(to, object)
	}
	return b.about(name, err)
}

// Remove deletes an object.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	return b.about(name, b.client.RemoveObject(ctx, b.Name, b.Prefix+name, minio.RemoveObjectOptions{}))
}
