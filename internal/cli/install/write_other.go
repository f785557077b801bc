//go:build !unix

package install

func replaceFile(string, []byte) error { return errUnsupportedPlatform }
