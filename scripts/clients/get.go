// Prints the body of each URL, or "failed". Its transport ignores the proxy variables.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
)

func main() {
	client := http.Client{Transport: &http.Transport{}}
	for _, url := range os.Args[1:] {
		if reply, err := client.Get(url); err != nil {
			fmt.Println("failed")
		} else {
			io.Copy(os.Stdout, reply.Body)
		}
	}
}
