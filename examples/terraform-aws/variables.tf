variable "bucket" {
  description = "The name of the bucket to create."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9-]{3,56}$", var.bucket))
    error_message = "Use 3 to 56 lower-case letters, digits and hyphens."
  }
}

variable "github_subject" {
  description = "The exact sub claim of the workflow's OIDC token, such as repo:OWNER/REPOSITORY:ref:refs/heads/main."
  type        = string
}
