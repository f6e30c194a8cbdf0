//! Stacks: templates, their convergence, and listings from stored records.
