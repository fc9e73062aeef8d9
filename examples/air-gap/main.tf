terraform {
  required_providers {
    hello = {
      source  = "example.com/demo/hello"
      version = "~> 1.0"
    }
  }
}
