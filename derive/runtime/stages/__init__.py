"""The stages that lead from the linear predictors to the loss of a row. Each gives its own derivatives."""
