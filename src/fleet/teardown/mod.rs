//! How everything ends. Destroying makes something Dying, along with all that cannot live without
//! it; the cascade removes it when nothing holds it any more; and forcing does not wait.

mod applications;
mod machines;
